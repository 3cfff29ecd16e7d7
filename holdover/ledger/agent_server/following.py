"""What the stream of a thread needs: when it has changed, and which of its runs comes next."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, exists, func, or_, select, true, tuple_

from holdover.ledger import lifecycle
from holdover.ledger.agent_server.records import Run
from holdover.ledger.sql import bulk
from holdover.ledger.sql.agent_server_tables import api_threads, runs
from holdover.ledger.sql.tables import operations
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Status

# A thread's ID, and when it was last known to change. None while there is no such thread.
Seen = tuple[str, datetime | None]

_IN_TURN = operations.c.number, runs.c.after_event
_RUNS = select(runs.c.run_id).join(operations).where(~runs.c.is_hidden)


def changes(tx: Transaction, places: Sequence[Seen]) -> dict[int, datetime | None]:
    """Return the new time of change of each thread that has one, for the listener.

    A thread changes with each edit, and whenever a run begins or ends.
    """
    named = bulk.among(tx, api_threads.c.thread_id, {thread_id for thread_id, _ in places})
    rows = tx.execute(select(*api_threads.c["thread_id", "updated_at"]).where(named))
    now = {row.thread_id: row.updated_at for row in rows}
    return {at: now.get(name) for at, (name, seen) in enumerate(places) if now.get(name) != seen}


def next_run(tx: Transaction, thread: str, after: Run | None, done: Collection[str]) -> str | None:
    """Return the next run after `after` that is not `done`, unless it still waits for its turn."""
    found = _RUNS.add_columns(*runs.c["operation_id", "last_event"]).filter(runs.c.thread == thread)
    first = lifecycle.first_on_thread(tx, thread)
    for run in tx.execute(found.where(_follows(after)).order_by(*_IN_TURN)).all():
        has_turn = first is not None and first.operation_id == run.operation_id
        if run.run_id not in done and (run.last_event is not None or has_turn):
            return str(run.run_id)
    return None


def last_ended(tx: Transaction, thread: str, skipping: int = 0) -> str | None:
    ended = _RUNS.where(runs.c.thread == thread, runs.c.last_event.is_not(None))
    # A run that was cancelled while it waited has ended before its turn, and does not count yet.
    if first := lifecycle.first_on_thread(tx, thread):
        ended = ended.where(operations.c.number <= first.number)
    newest_first = ended.order_by(*(each.desc() for each in _IN_TURN))
    return tx.execute(newest_first.offset(skipping).limit(1)).scalar()


def count_before(tx: Transaction, thread: str, run: Run) -> int:
    earlier = runs.c.thread == thread, tuple_(*_IN_TURN) < _turn_of(run)
    counted = select(func.count()).select_from(runs.join(operations)).where(*earlier)
    return int(tx.execute(counted).scalar_one())


def last_edit(tx: Transaction, thread: str) -> int | None:
    """The number of the last operation that has changed the state without a run."""
    has_runs = exists().where(runs.c.operation_id == operations.c.operation_id)
    completed = select(func.max(operations.c.number)).filter_by(
        thread=thread, status=Status.COMPLETED.value
    )
    return tx.execute(completed.where(~has_runs)).scalar()


def _follows(run: Run | None) -> ColumnElement[bool]:
    if run is None:
        return true()
    later = [tuple_(*_IN_TURN) > _turn_of(run)]
    if run.last_event is not None:  # A retry of an older operation follows this run too.
        later.append(runs.c.created_at > run.updated_at)
    return or_(*later) & or_(runs.c.last_event.is_(None), runs.c.updated_at >= run.created_at)


def _turn_of(run: Run) -> ColumnElement[tuple[int, int]]:
    its = operations.alias()
    number = select(its.c.number).filter_by(operation_id=run.operation_id).scalar_subquery()
    return tuple_(number, run.after_event)
