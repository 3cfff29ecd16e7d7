"""Why unfinished operations are not moving. Nothing is stored: it is read off the ledger.

Each kind of cause costs one statement for a whole page, and none if no operation needs it.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Row, literal_column, select

from holdover.ledger import lifecycle
from holdover.ledger.fleet import life_locks, workers
from holdover.ledger.sql import bulk, tables
from holdover.ledger.sql.tables import events, operations, threads
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Delay, DelayReason, EventKind, Status

Rows = Sequence[Row[*tuple[Any, ...]]]

# The rows given to `of` must include these columns of the worker that holds the operation.
WORKER_COLUMNS = (
    tables.workers.c.name.label("worker"),
    *tables.workers.c["holds_lock", "seen_at", "lease_ends_at"],
)
# A job that is due is normally taken within this time.
_USUAL_WAIT = timedelta(seconds=5)


def of(tx: Transaction, rows: Rows, user: str | None) -> dict[str, Delay]:
    """Return each operation's delay by its ID.

    Of several causes, it gives the one that must end first.
    """
    found = _on_lost_workers(tx, [row for row in rows if row.status == Status.RUNNING])
    queued = [row for row in rows if row.status == Status.QUEUED]

    def unexplained() -> Rows:
        return [row for row in queued if row.operation_id not in found]

    for row in queued:
        if limit := limit_holding(row):
            found[row.operation_id] = Delay(DelayReason.LIMIT, limit=limit)
    found |= _behind_others(tx, unexplained(), user)
    for row in unexplained():
        if row.start_at and row.start_at > tx.now:
            found[row.operation_id] = Delay(DelayReason.START_TIME, until=row.start_at)
    found |= _backing_off(tx, unexplained())
    return found | _not_taken(tx, unexplained())


def limit_holding(row: Row[*tuple[Any, ...]]) -> str | None:
    return next((line for line, is_in in (row.tickets or {}).items() if not is_in), None)


def _on_lost_workers(tx: Transaction, running: Rows) -> dict[str, Delay]:
    """Find the jobs of lost workers.

    They stay `running` until a live worker sweeps, which never happens if there is none.
    """
    dead = life_locks.freed(tx, {row.worker_id for row in running if row.holds_lock})
    return {
        row.operation_id: Delay(
            DelayReason.WORKER_DEAD if row.worker_id in dead else DelayReason.WORKER_SILENT,
            since=row.seen_at,
        )
        for row in running
        if row.worker_id in dead or row.lease_ends_at is None or row.lease_ends_at <= tx.now
    }


def _behind_others(tx: Transaction, queued: Rows, user: str | None) -> dict[str, Delay]:
    if not (waiting := [row for row in queued if row.thread is not None and row.due_at is None]):
        return {}
    first = (
        select(operations.c.operation_id)
        .where(operations.c.thread == threads.c.thread, lifecycle.IS_UNFINISHED)
        .order_by(operations.c.number)
        .limit(literal_column("1"))
    )
    wanted = select(
        threads.c.thread,
        first.scalar_subquery().label("operation_id"),
        first.with_only_columns(operations.c.user).scalar_subquery().label("user"),
    ).where(bulk.among(tx, threads.c.thread, {row.thread for row in waiting}))
    first_on = {row.thread: row for row in tx.execute(wanted)}
    return {
        row.operation_id: Delay(
            DelayReason.THREAD, behind=ahead.operation_id if user in (None, ahead.user) else None
        )
        for row in waiting
        if (ahead := first_on[row.thread]).operation_id not in (None, row.operation_id)
    }


def _backing_off(tx: Transaction, queued: Rows) -> dict[str, Delay]:
    due_at = {row.operation_id: row.due_at for row in queued if row.due_at and row.due_at > tx.now}
    if not due_at:
        return {}
    # This finds the event of the last change of status. A late result may have followed it.
    backed_off = (
        select(events.c.data)
        .where(events.c.operation_id == operations.c.operation_id)
        .where(events.c.at == operations.c.updated_at, events.c.kind == EventKind.BACKED_OFF.value)
        .order_by(events.c.number.desc())
        .limit(literal_column("1"))
    )
    wanted = select(operations.c.operation_id, backed_off.scalar_subquery()).where(
        bulk.among(tx, operations.c.operation_id, due_at)
    )
    return {
        name: Delay(DelayReason.BACKOFF, error=data["message"], until=due_at[name])
        for name, data in tx.execute(wanted)
        if data
    }


def _not_taken(tx: Transaction, due: Rows) -> dict[str, Delay]:
    if not due:
        return {}
    served, found = workers.agents_served(tx), {}
    for row in due:
        if row.agent not in served:
            reason = DelayReason.NO_WORKER_FOR_AGENT if served else DelayReason.NO_WORKER
            found[row.operation_id] = Delay(reason)
        elif row.due_at and tx.now - row.due_at > _USUAL_WAIT:
            found[row.operation_id] = Delay(DelayReason.QUEUE, since=row.due_at)
    return found
