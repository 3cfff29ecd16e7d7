"""Crons, and their ticks. A tick's run is started in the transaction that moves the cron on."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import exists, or_, select, text

from holdover.digest import digest
from holdover.errors import Conflict, NotFound, shortened
from holdover.input_checks import check_name
from holdover.ledger.agent_server import assistants, starting, threads
from holdover.ledger.agent_server.new_run import RunRequest
from holdover.ledger.agent_server.records import Cron, Run
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.agent_server.searching import Page, Search
from holdover.ledger.metadata.terms import OF_CRONS
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.ledger.retention.api_threads import delete_crons
from holdover.ledger.sql import agent_server_tables as tables
from holdover.ledger.sql import bulk
from holdover.ledger.sql.agent_server_tables import crons
from holdover.ledger.sql.project import Project
from holdover.ledger.sql.transaction import Transaction
from holdover.timetable import Timetable

# This limit applies to a caller who acts with a user's key.
MOST_OF_A_USER = 1000
_AT_ONCE = 100
# A missed tick is made up for only until the cron's end. A tick this late is not yet missed.
_ON_TIME = timedelta(minutes=1)

_ALL = select(*crons.c[tuple(Cron.__dataclass_fields__)])


@dataclass(frozen=True)
class Wanted:
    scope: Scope
    metadata: Mapping[str, Any] = field(default_factory=dict)
    # The values that columns must have.
    columns: Mapping[str, Any] = field(default_factory=dict)


def stored_request(run: RunRequest, limit: BacklogLimit | None) -> dict[str, Any]:
    return {"run": asdict(run), "limit": limit and asdict(limit)}


def create(tx: Transaction, scope: Scope, /, **given: Any) -> Cron:
    """Create a cron, or return the one that has this ID.

    `given` has the fields of a `Cron` except its times.
    """
    if row := tx.execute(_ALL.where(crons.c.cron_id == given["cron_id"])).first():
        return Cron(*row)
    made = Cron(**given, next_run_date=None, created_at=tx.now, updated_at=tx.now)
    made = replace(made, next_run_date=_next_tick(tx, made))
    # The lock keeps the thread from being deleted without this cron.
    if made.thread_id is not None:
        threads.lock(tx, threads.get(tx, made.thread_id, Scope()))
    if scope.user is not None and count(tx, Wanted(Scope(scope.user))) >= MOST_OF_A_USER:
        raise Conflict(f"A user may have {MOST_OF_A_USER:,} crons. Delete one first.")
    OF_CRONS.add(tx, made.cron_id, made.user, made.metadata)
    tx.insert(crons, **vars(made))
    return made


def get(tx: Transaction, cron_id: str, scope: Scope, *, lock: bool = False) -> Cron:
    check_name("cron's ID", cron_id)
    its = _ALL.where(crons.c.cron_id == cron_id)
    row = tx.execute(its.with_for_update() if lock else its).first()
    if row is None or not scope.admits(row.user, row.metadata):
        raise NotFound(f"There is no cron {shortened(cron_id)!r}.")
    return Cron(*row)


def update(tx: Transaction, seen: Cron, changes: Mapping[str, Any]) -> Cron | None:
    """Change a cron. Returns None if another request has changed it since it was `seen`."""
    cron = get(tx, seen.cron_id, Scope(), lock=True)
    if cron.updated_at != seen.updated_at:
        return None
    changed = replace(cron, **changes, updated_at=tx.now)
    timing = ("schedule", "timezone", "end_time", "enabled")
    if any(getattr(cron, name) != getattr(changed, name) for name in timing):
        changed = replace(changed, next_run_date=_next_tick(tx, changed))
    OF_CRONS.change(tx, cron.cron_id, cron.metadata, changed.metadata)
    tx.update(crons, **vars(changed))
    return changed


def delete(tx: Transaction, cron_id: str, scope: Scope) -> None:
    get(tx, cron_id, scope, lock=True)
    delete_crons(tx, crons.c.cron_id == cron_id)


def search(tx: Transaction, wanted: Wanted, page: Page) -> list[Cron]:
    return [Cron(*row) for row in _search(tx, wanted).page(_ALL, crons.c[page.sort_by], page)]


def count(tx: Transaction, wanted: Wanted) -> int:
    return _search(tx, wanted).count()


def due(tx: Transaction) -> Sequence[tuple[str, datetime]]:
    """Return a batch of due crons with their ticks, for the graphs that this worker has."""
    graphs, stored = list(tx.extension(Project).graphs), tables.assistants
    is_known = or_(
        bulk.among(tx, crons.c.assistant_id, list(map(assistants.id_of, graphs))),
        exists().where(
            stored.c.assistant_id == crons.c.assistant_id, bulk.among(tx, stored.c.graph_id, graphs)
        ),
    )
    found = select(*crons.c["cron_id", "next_run_date"]).where(
        text("enabled"), crons.c.next_run_date <= tx.now, is_known
    )
    rows = tx.execute(found.order_by(crons.c.next_run_date).limit(_AT_ONCE))
    return [(cron_id, at) for cron_id, at in rows]


def tick(tx: Transaction, cron_id: str, at: datetime) -> Run | None:
    """Start one run, however many ticks were missed.

    Returns None if another worker has the tick, or the cron has ended.
    """
    cron = spend(tx, cron_id, at)
    if cron is None or (cron.end_time and cron.end_time + _ON_TIME < tx.now):
        return None
    run, limit = RunRequest(**cron.request["run"]), cron.request["limit"]
    run_id, thread_id = (str(uuid.UUID(digest(cron_id, str(at), n), version=4)) for n in (0, 1))
    request = replace(
        run,
        run_id=run_id,
        thread_id=cron.thread_id or thread_id,
        is_temporary=cron.on_run_completed == "delete",
        context=run.context | {"cron_id": cron_id},
        metadata=run.metadata | {"cron_id": cron_id},
        traceparent=None,
    )
    return starting.start(tx, request, limit=limit and BacklogLimit(**limit))


def spend(tx: Transaction, cron_id: str, at: datetime) -> Cron | None:
    """Move the cron past this tick. Returns None if another worker has done so, or is doing so."""
    its = _ALL.where(crons.c.cron_id == cron_id, crons.c.next_run_date == at, crons.c.enabled)
    if (row := tx.execute(its.with_for_update(skip_locked=True)).first()) is None:
        return None
    cron = Cron(*row)
    tx.update(crons, cron_id=cron_id, next_run_date=_next_tick(tx, cron))
    return cron


def _next_tick(tx: Transaction, cron: Cron) -> datetime | None:
    tick = next(Timetable.of_api(cron.schedule, cron.timezone).ticks(tx.now), None)
    return None if tick and cron.end_time and tick > cron.end_time else tick


def _search(tx: Transaction, wanted: Wanted) -> Search:
    where = [crons.c[name] == value for name, value in wanted.columns.items()]
    return Search(tx, OF_CRONS, wanted.scope, wanted.metadata, where, "thread_id" in wanted.columns)
