"""Searches and counts threads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select, text, union_all

from holdover.ledger import lifecycle
from holdover.ledger.agent_server import threads
from holdover.ledger.agent_server.records import Thread, ThreadStatus
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.agent_server.searching import Page, Search
from holdover.ledger.metadata.terms import OF_THREADS
from holdover.ledger.sql import bulk
from holdover.ledger.sql.agent_server_tables import LISTED_SQL, STOPPED_SQL, api_threads
from holdover.ledger.sql.tables import operations
from holdover.ledger.sql.transaction import Transaction

_LISTED = (
    text(LISTED_SQL),
    api_threads.c.thread_id.concat("").is_not(None) & api_threads.c.is_temporary.is_not(True),
)
_NOT_IDLE = union_all(
    select(operations.c.thread).where(operations.c.thread.is_not(None), lifecycle.IS_UNFINISHED),
    select(api_threads.c.thread).where(text(STOPPED_SQL)).correlate(None),
)


@dataclass(frozen=True)
class Wanted:
    scope: Scope
    metadata: Mapping[str, Any] = field(default_factory=dict)
    ids: Sequence[str] = ()
    status: ThreadStatus | None = None


def search(tx: Transaction, wanted: Wanted, page: Page) -> list[Thread]:
    order = threads.STATUS if page.sort_by == "status" else api_threads.c[page.sort_by]
    return [Thread(*row) for row in _search(tx, wanted).page(threads.ALL, order, page)]


def count(tx: Transaction, wanted: Wanted) -> int:
    return _search(tx, wanted).count()


def _search(tx: Transaction, wanted: Wanted) -> Search:
    where: list[Any] = []
    narrow: list[Any] = []
    if wanted.status:
        where.append(wanted.status == threads.STATUS)
    if wanted.ids:
        narrow.append(bulk.among(tx, api_threads.c.thread_id, wanted.ids))
    elif wanted.status not in (None, "idle"):
        narrow.append(bulk.among_found(tx, api_threads.c.thread, _NOT_IDLE))
    scope, metadata = wanted.scope, wanted.metadata
    return Search(tx, OF_THREADS, scope, metadata, where + narrow, bool(narrow), _LISTED)
