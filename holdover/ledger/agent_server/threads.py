"""Makes, finds and changes the threads of the Agent Server's API."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, bindparam, case, exists, func, literal_column, select

from holdover.errors import NotFound, shortened
from holdover.input_checks import check_name
from holdover.ledger import lifecycle
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.metadata.containment import equals
from holdover.ledger.metadata.terms import OF_THREADS
from holdover.ledger.sql import bulk
from holdover.ledger.sql.agent_server_tables import api_threads
from holdover.ledger.sql.project import Project, Ttl
from holdover.ledger.sql.tables import json_text, operations, pruned_threads, threads
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Status


def _status(thread: ColumnElement[str], resting: Any) -> Any:
    """Return a thread's status as SQL. Only its first unfinished operation can have started."""
    unfinished = select(operations.c.status).where(
        operations.c.thread == thread, lifecycle.IS_UNFINISHED
    )
    first = unfinished.order_by(operations.c.number).limit(literal_column("1")).scalar_subquery()
    cases = {Status.WAITING.value: "interrupted", "": resting}
    return case(cases, value=func.coalesce(first, ""), else_="busy")


STATUS = _status(api_threads.c.thread, api_threads.c.resting_status)
ALL = select(
    *api_threads.c["thread_id", "thread"],
    threads.c.user,
    func.nullif(threads.c.agent, "").label("agent"),
    api_threads.c.metadata,
    STATUS.label("status"),
    *api_threads.c["created_at", "updated_at", "state_updated_at", "is_temporary"],
).select_from(api_threads.join(threads))
_BY_ID = ALL.where(api_threads.c.thread_id == bindparam("thread_id"))
_LOCKING = (
    select(api_threads)
    .filter_by(thread=bindparam("thread"), thread_id=bindparam("thread_id"))
    .with_for_update(key_share=True)
)


def get(tx: Transaction, thread_id: str, scope: Scope) -> Thread:
    """Find a thread, even one that `holdover submit --thread` began.

    Call `adopt` before writing to such a thread.
    """
    check_name("thread's ID", thread_id)
    row = tx.execute(_BY_ID, {"thread_id": thread_id}).first()
    thread = Thread(*row) if row else None if scope.is_from_auth else _native(tx, thread_id)
    if thread is None or not scope.admits(thread.user, thread.metadata):
        raise no_such_thread(thread_id)
    return thread


def no_such_thread(thread_id: str) -> NotFound:
    return NotFound(f"There is no thread {shortened(thread_id)!r}.")


def create(
    tx: Transaction,
    thread_id: str,
    user: str | None,
    metadata: Mapping[str, Any],
    *,
    is_temporary: bool = False,
    ttl: Ttl | None = None,
) -> Thread | None:
    """Create a thread, or return None if the ID exists."""
    check_name("thread's ID", thread_id)
    name = thread_id
    # Under a name that was used before, the thread would inherit the old state and calls.
    while not bulk.insert_new(tx, threads, ["thread", "user"], [(name, user)], {"agent": ""}):
        if tx.execute(select(api_threads.c.thread).filter_by(thread_id=thread_id)).first():
            return None
        name = f"{thread_id[:200]}~{secrets.token_hex(8)}"
    times = tx.now, tx.now, tx.now
    thread = Thread(thread_id, name, user, None, dict(metadata), "idle", *times, is_temporary)
    if not _insert(tx, thread, ttl or tx.extension(Project).thread_ttl):
        tx.execute(threads.delete().filter_by(thread=name))  # Another request was quicker.
        return None
    return thread


def adopt(tx: Transaction, thread: Thread) -> None:
    """Give a thread that was begun outside this API the row that runs and searches need."""
    if thread.is_native:
        _insert(tx, thread, ttl=None)


def merge_metadata(tx: Transaction, thread: Thread, metadata: Mapping[str, Any]) -> None:
    """Set the given keys of the metadata. Nothing is written if none of them differs."""
    if equals(thread.metadata, {**thread.metadata, **metadata}):
        return
    merge_into_locked(tx, replace(thread, metadata=lock(tx, thread).metadata), metadata)


def merge_into_locked(tx: Transaction, thread: Thread, metadata: Mapping[str, Any]) -> None:
    merged = {**thread.metadata, **metadata}
    if not equals(thread.metadata, merged):
        if not thread.is_temporary:
            OF_THREADS.change(tx, thread.thread, thread.metadata, merged)
        tx.update(api_threads, thread=thread.thread, metadata=merged, updated_at=tx.now)


def set_ttl(tx: Transaction, thread: Thread, ttl: Ttl) -> None:
    lock(tx, thread)
    tx.update(api_threads, thread=thread.thread, updated_at=tx.now, **_ttl_columns(tx, ttl))


def ttl_of(tx: Transaction, thread: Thread) -> tuple[Ttl, datetime] | None:
    """Return the thread's time to live, and when it expires unless it is used again."""
    its = select(*api_threads.c["ttl_minutes", "ttl_strategy"]).filter_by(thread=thread.thread)
    if (row := tx.execute(its).first()) is None or row.ttl_minutes is None:
        return None
    return Ttl(*row), thread.updated_at + timedelta(minutes=row.ttl_minutes)


def lock(tx: Transaction, thread: Thread) -> Any:
    """Lock the thread, and return its row. Raises NotFound if it has been deleted meanwhile."""
    adopt(tx, thread)
    names = {"thread": thread.thread, "thread_id": thread.thread_id}
    if (row := tx.execute(_LOCKING, names).first()) is None:
        raise no_such_thread(thread.thread_id)
    return row


def _insert(tx: Transaction, thread: Thread, ttl: Ttl | None) -> bool:
    row = thread.thread, thread.thread_id, json_text(thread.metadata)
    others = _ttl_columns(tx, ttl) | {
        "resting_status": "idle",
        "is_temporary": thread.is_temporary,
        "created_at": thread.created_at,
        "updated_at": tx.now,
        "state_updated_at": thread.state_updated_at,
    }
    is_new = bulk.insert_new(tx, api_threads, ["thread", "thread_id", "metadata"], [row], others)
    if is_new and not thread.is_temporary:
        OF_THREADS.add(tx, thread.thread, thread.user, thread.metadata)
    return bool(is_new)


def _ttl_columns(tx: Transaction, ttl: Ttl | None) -> dict[str, Any]:
    if ttl is None:
        return {}
    check_at = tx.after(ttl.minutes * 60)
    return {"ttl_minutes": ttl.minutes, "ttl_strategy": ttl.strategy, "check_at": check_at}


def _native(tx: Transaction, name: str) -> Thread | None:
    its = operations.c.thread == threads.c.thread
    first = select(operations.c.created_at).where(its).order_by(operations.c.number)
    last = select(operations.c.updated_at).where(its).order_by(operations.c.number.desc())
    times = (each.limit(1).scalar_subquery() for each in (first, last))
    found = select(
        threads.c.user, threads.c.agent, _status(threads.c.thread, "idle"), *times
    ).where(
        threads.c.thread == name,
        exists().where(its),
        *(~exists().where(table.c.thread == name) for table in (api_threads, pruned_threads)),
    )
    if (row := tx.execute(found).first()) is None:
        return None
    user, agent, status, created_at, updated_at = row
    known = {"graph_id": agent}, status, created_at, updated_at, updated_at
    return Thread(name, name, user, agent, *known, is_native=True)
