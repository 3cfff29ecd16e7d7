"""Finds, lists, cancels and hides runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, case, func, select

from holdover.errors import NotFound, shortened
from holdover.ledger import lifecycle
from holdover.ledger.agent_server import branching, threads
from holdover.ledger.agent_server.records import Run, RunStatus, Thread
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql.agent_server_tables import api_threads, runs
from holdover.ledger.sql.tables import checkpoints, events, inputs, operations
from holdover.ledger.sql.tables import threads as thread_owners
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state.checkpoints import POINTER
from holdover.records import EventKind, Status

_HAS_NOT_BEGUN = and_(
    operations.c.status == Status.QUEUED.value, operations.c.token == runs.c.after_token
)
_STATUS = func.coalesce(runs.c.final_status, case((_HAS_NOT_BEGUN, "pending"), else_="running"))
_COMPUTED = {"status": _STATUS, "thread_id": api_threads.c.thread_id}
_ALL = (
    select(*(_COMPUTED[n] if n in _COMPUTED else runs.c[n] for n in Run.__dataclass_fields__))
    .select_from(runs.join(operations).join(api_threads, runs.c.thread == api_threads.c.thread))
    .where(api_threads.c.thread_id.is_not(None))
)
_SHOWN = _ALL.where(~runs.c.is_hidden)


def get(tx: Transaction, thread_id: str, run_id: str, scope: Scope) -> Run:
    found = _listed(tx, _SHOWN.where(runs.c.run_id == run_id))
    if not found or found[0].thread_id != thread_id:
        raise NotFound(f"There is no run {shortened(run_id)!r} on this thread.")
    threads.get(tx, thread_id, scope)
    return found[0]


def find(tx: Transaction, run_id: str) -> Run | None:
    """Return a run by its ID, even a hidden one."""
    return next(iter(_listed(tx, _ALL.where(runs.c.run_id == run_id))), None)


def of_thread(
    tx: Transaction, thread: str, limit: int, offset: int = 0, status: RunStatus | None = None
) -> list[Run]:
    """Return a page of a thread's runs, newest first."""
    found = _SHOWN.where(runs.c.thread == thread, *([_STATUS.in_([status])] if status else []))
    order = runs.c.created_at.desc(), operations.c.number.desc(), runs.c.after_event.desc()
    return _listed(tx, found.order_by(*order).limit(limit).offset(offset))


def unfinished(tx: Transaction, thread: str | None, scope: Scope) -> list[Run]:
    """Return the pending and running runs of one thread or of all, newest first."""
    which: list[ColumnElement[bool]] = [runs.c.last_event.is_(None)]
    which.append(operations.c.status.in_([each.value for each in Status if not each.settled]))
    which += [operations.c.thread == thread] if thread else []
    owner = select(thread_owners.c.user).filter_by(thread=runs.c.thread).scalar_subquery()
    found = _SHOWN.add_columns(owner, api_threads.c.metadata).where(*which)
    rows = tx.execute(found.order_by(operations.c.number.desc()))
    return [Run(*run) for *run, user, metadata in rows if scope.admits(user, metadata)]


def inputs_of(tx: Transaction, found: Sequence[Run]) -> Mapping[str, Any]:
    """Return the input of each run that took one, by the run's ID."""
    took_one = [run.run_id for run in found if "input" not in run.kwargs]
    given = select(*inputs.c["operation_id", "input"]).where(inputs.c.operation_id.in_(took_one))
    return {row.operation_id: row.input for row in tx.execute(given)} if took_one else {}


def ending_of(tx: Transaction, run: Run) -> Mapping[str, Any]:
    """Return the data of the event that ended the run."""
    its = select(events.c.data).filter_by(operation_id=run.operation_id, number=run.last_event)
    return tx.execute(its).scalar() or {}


def cancel(
    tx: Transaction,
    run_id: str,
    user: str | None,
    by: str,
    *,
    roll_back: bool = False,
    reason: str | None = None,
) -> bool:
    """Cancel a run, or return False if it has ended. The caller has checked who may reach it."""
    its = select(runs.c.operation_id).filter_by(run_id=run_id)
    operation = tx.operation(tx.execute(its).scalar_one())
    if run_id not in (operation.open_runs or {}):
        return False
    if reason:
        tx.update(runs, run_id=run_id, cancel_reason=reason)
    if roll_back:
        lock_unfinished(tx, str(operation.thread))
        branching.roll_back(tx, operation, None, user, by)
    else:
        lifecycle.move(tx, operation, Status.CANCELLED, EventKind.CANCELLED, user=user, by=by)
    return True


def cancel_all(tx: Transaction, thread: str, user: str | None, by: str | None) -> None:
    lifecycle.cancel_each(tx, lock_unfinished(tx, thread), user=user, by=by)


def lock_to_change(tx: Transaction, thread: Thread) -> tuple[Thread, list[Locked]]:
    """Lock as `lock_unfinished` does, and also return the thread as it is now.

    Raises NotFound if the thread has been deleted.
    """
    unfinished = lock_unfinished(tx, thread.thread, seems_idle=thread.status == "idle")
    return replace(thread, metadata=threads.lock(tx, thread).metadata, is_native=False), unfinished


def lock_unfinished(tx: Transaction, thread: str, *, seems_idle: bool = False) -> list[Locked]:
    """Lock a thread and its unfinished operations, and return these, oldest first."""

    def lock() -> list[Locked]:
        return tx.lock(tx.execute(lifecycle.UNFINISHED_ON_THREAD, {"thread": thread}).scalars())

    # Operations are locked before their thread, as a worker does, to avoid a deadlock.
    if not seems_idle:
        lock()
    lifecycle.lock_thread(tx, thread)
    # The list is read again, as it is complete only under the thread's lock.
    return [each for each in lock() if not each.status.finished]


def delete(tx: Transaction, run_id: str, user: str | None, by: str) -> None:
    """Cancel and hide a run. Its operation stays, with the record of its calls."""
    cancel(tx, run_id, user, by)
    tx.update(runs, run_id=run_id, is_hidden=True)


def end_state_of(tx: Transaction, run: Run) -> tuple[str | None, bool]:
    """Return the run's last checkpoint, if any, and whether the job is still parked there."""
    now = select(*operations.c["thread_id", "status"]).filter_by(operation_id=run.operation_id)
    thread, status = tx.execute(now).one()
    later = select(func.min(runs.c.after_checkpoint)).where(
        runs.c.operation_id == run.operation_id, runs.c.after_event >= run.last_event
    )
    its = select(checkpoints.c.checkpoint_id).where(
        checkpoints.c.thread_id == thread,
        checkpoints.c.namespace == "",
        checkpoints.c.operation_id == run.operation_id,
        checkpoints.c.base_id != POINTER,
    )
    if (next_began_at := tx.execute(later).scalar()) is not None:
        its = its.where(checkpoints.c.number <= next_began_at)
    last = tx.execute(its.order_by(checkpoints.c.number.desc()).limit(1)).scalar()
    return last, status == Status.WAITING and next_began_at is None


def _listed(tx: Transaction, found: Select[*tuple[Any, ...]]) -> list[Run]:
    return [Run(*row) for row in tx.execute(found)]
