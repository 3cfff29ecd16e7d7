"""The life of an operation. Every change of status goes through `move`."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import Executable, Row, bindparam, case, literal_column, select, text

from holdover.errors import Conflict
from holdover.ledger import open_questions, queues, run_ends
from holdover.ledger.limits import admission, tickets
from holdover.ledger.sql import name_lists
from holdover.ledger.sql.tables import (
    UNFINISHED_SQL,
    handovers,
    operations,
    server_tasks,
    threads,
    wakeups,
)
from holdover.ledger.sql.transaction import Extension, Locked, Message, Transaction
from holdover.ledger.waits import awaited
from holdover.records import EventKind, Status, WaitKind

_NEXT = {
    Status.QUEUED: {Status.RUNNING, Status.CANCELLED, Status.EXPIRED},
    Status.RUNNING: {
        Status.COMPLETED,
        Status.FAILED,
        Status.WAITING,
        Status.SUSPENDED,
        Status.QUEUED,
        Status.CANCELLED,
        Status.EXPIRED,
    },
    Status.WAITING: {Status.QUEUED, Status.EXPIRED, Status.CANCELLED},
    Status.SUSPENDED: {Status.QUEUED, Status.EXPIRED, Status.CANCELLED},
    Status.FAILED: {Status.QUEUED},
    Status.EXPIRED: {Status.QUEUED},
    Status.COMPLETED: set(),
    Status.CANCELLED: set(),
}
IS_UNFINISHED = text(UNFINISHED_SQL)
UNFINISHED_ON_THREAD = (
    select(*operations.c["operation_id", "number", "status", "due_at"])
    .where(operations.c.thread == bindparam("thread"), IS_UNFINISHED)
    .order_by(operations.c.number)
)
_FIRST_ON_THREAD = UNFINISHED_ON_THREAD.limit(1)
_LOCKING_THREAD = (
    select(threads.c.thread).filter_by(thread=bindparam("thread")).with_for_update(key_share=True)
)


class _Completions(Extension):
    """Releases the threads of all the jobs that complete in one transaction, in two statements."""

    def __init__(self) -> None:
        self.threads: list[str] = []

    def before_commit(self, tx: Transaction) -> None:
        _hand_over(tx, self.threads)


def move(tx: Transaction, operation: Locked, status: Status, event: EventKind, **data: Any) -> None:
    """Change the status, record why, and end whatever the old status held open."""
    was = operation.status
    # An edit of a thread's state, which has no run, is complete without a worker.
    is_edit = was is Status.QUEUED and operation.open_runs == {}
    if status not in _NEXT[was] and not (is_edit and status is Status.COMPLETED):
        raise Conflict(f"Operation {operation.operation_id!r} is {was}, and cannot be {status}.")
    if was is Status.RUNNING:
        tx.change(operation, worker_id=None)
    tx.change(operation, status=status, updated_at=tx.now, due_at=None, published_at=None)
    tx.record(operation, event, status=status, **data)
    if status is not Status.RUNNING:
        tickets.give_up(tx, operation)
    if status.finished and operation.deadline:
        tx.change(operation, deadline=None)
    # After a run that answered only some of its questions, the others are open while it runs.
    if status.finished and (was is Status.WAITING or _has_been_resumed_by_a_run(operation)):
        open_questions.close_all(tx, operation)
    if operation.open_runs is not None:
        run_ends.follow(tx, operation)
    if operation.thread and was is Status.RUNNING and status is Status.COMPLETED:
        tx.extension(_Completions).threads.append(operation.thread)
    elif operation.thread and status.finished:
        _hand_over(tx, [operation.thread])
    if operation.waiting_for is not None and status not in (Status.WAITING, Status.SUSPENDED):
        awaited.end(tx, operation)
    if status in (Status.CANCELLED, Status.EXPIRED):
        cancel_descendants(tx, operation)
    if status in (Status.CANCELLED, Status.EXPIRED) and operation.token:
        its_tasks = server_tasks.update().filter_by(operation_id=operation.operation_id)
        tx.execute(its_tasks.values(due_at=tx.now))  # A task watcher cancels them.
    if status.finished and operation.parent:
        name = operation.operation_id
        for waiter in {operation.parent, *awaited.joiners_of(tx, name)}:
            if not tell_parent(tx, waiter, name):
                tx.insert(wakeups, parent=waiter, child_id=name)


def wake(tx: Transaction, operation: Locked, cause: WaitKind) -> None:
    """Queue an operation whose wait has ended. One with an open question waits for the answer."""
    if operation.status is Status.SUSPENDED:
        tx.change(operation, resumed_token=operation.token)
        requeue(tx, operation, EventKind.WOKEN, wait=cause)


def tell_parent(tx: Transaction, parent_id: str, child_id: str) -> bool:
    """Tell a parent that its child has ended, or return False if the parent is locked.

    Waiting could deadlock, as the lock's holder may be about to cancel this child.
    """
    for parent in tx.lock([parent_id], skip_locked=True):
        if awaited.drop_child(tx, parent, child_id):
            wake(tx, parent, "child")
        return True
    return False


def cancel_each(tx: Transaction, oldest_first: Sequence[Locked], **why: Any) -> None:
    for operation in reversed(oldest_first):  # Newest first, so that none becomes due.
        if not operation.status.finished:
            move(tx, operation, Status.CANCELLED, EventKind.CANCELLED, **why)


def cancel_descendants(tx: Transaction, parent: Locked) -> None:
    if not parent.child_count:
        return
    theirs = select(operations.c.operation_id).filter_by(parent=parent.operation_id)
    for child in tx.lock(tx.execute(theirs).scalars()):
        if child.status.finished:
            cancel_descendants(tx, child)
        else:
            tx.change(child, ended_with_parent=True)
            move(tx, child, Status.CANCELLED, EventKind.CANCELLED, with_parent=parent.operation_id)


def requeue(
    tx: Transaction, operation: Locked, event: EventKind, *, after_seconds: float = 0, **data: Any
) -> None:
    """Put the operation on the resume queue, now or after a while."""
    move(tx, operation, Status.QUEUED, event, **data)
    tx.change(operation, queue=queues.RESUME)
    make_due(tx, operation, after_seconds)


def fail(
    tx: Transaction, operation: Locked, message: str, traceback: str | None = None, **data: Any
) -> None:
    """Fail an operation. The traceback stays out of the event, which users and webhooks see."""
    where = {"traceback": traceback} if traceback else {}
    tx.change(operation, error={"message": message} | where)
    move(tx, operation, Status.FAILED, EventKind.FAILED, message=message, **data)


def expire(tx: Transaction, operation: Locked, message: str) -> None:
    tx.change(operation, error={"message": message})
    move(tx, operation, Status.EXPIRED, EventKind.EXPIRED, message=message)


def expire_if_overdue(tx: Transaction, operation: Locked) -> None:
    if operation.is_overdue(tx.now):
        passed = f"The deadline passed at {operation.deadline:%Y-%m-%d %H:%M:%S} UTC."
        expire(tx, operation, f"{passed} `holdover retry` continues the job with no deadline.")


def make_due(tx: Transaction, operation: Locked, after_seconds: float = 0) -> None:
    """Have a queued operation published: with this commit, or later by a sweeper."""
    if set_due(tx, operation, after_seconds):
        publish(tx, operation)


def set_due(tx: Transaction, operation: Locked, after_seconds: float = 0) -> bool:
    """Make an operation due, no sooner than its start, without publishing it.

    Returns whether it is due now.
    """
    due_at = max(tx.after(after_seconds), operation.start_at or tx.now)
    tx.change(operation, due_at=due_at, published_at=None)
    return due_at <= tx.now


def hold_back(tx: Transaction, operation: Locked) -> None:
    """Make a queued operation wait, as it is no longer first on its thread."""
    tickets.give_up(tx, operation)
    tx.change(operation, due_at=None, published_at=None)


def publish(tx: Transaction, operation: Locked) -> None:
    """Publish an operation if its limits admit it.

    A job that is held back gets no message, and so is in nobody's way.
    """
    if tickets.take(tx, operation):
        _send_message(tx, operation)


def admit(tx: Transaction, lines: Sequence[str]) -> None:
    """Admit the jobs and calls that these limits have room for.

    It needs a transaction of its own.
    """
    admission.admit(tx, lines, _make_due_if_held)


def _make_due_if_held(tx: Transaction, operation: Locked) -> None:
    if operation.status is Status.QUEUED and operation.due_at is None:
        make_due(tx, operation)


def pass_on(tx: Transaction, operation: Locked) -> None:
    """Leave a due operation to the workers that have its agent."""
    if operation.queue in queues.SHARED:
        tx.change(operation, queue=queues.of_agent(operation.agent, operation.queue))
        _send_message(tx, operation)


def _send_message(tx: Transaction, operation: Locked) -> None:
    tx.change(operation, published_at=tx.now)
    tx.messages.append(Message(operation.operation_id, operation.queue))


def note_progress(tx: Transaction, operation: Locked) -> None:
    if operation.deaths or operation.failures:
        tx.change(operation, deaths=0, failures=0, failing_since=None)


def lock_thread(tx: Transaction, thread: str) -> None:
    """Take the lock that is needed to decide which operation is first on a thread."""
    tx.execute(_LOCKING_THREAD, {"thread": thread}).first()


def first_on_thread(tx: Transaction, thread: str) -> Row[*tuple[Any, ...]] | None:
    """Return the thread's oldest unfinished operation."""
    return tx.execute(_FIRST_ON_THREAD, {"thread": thread}).first()


def _has_been_resumed_by_a_run(operation: Locked) -> bool:
    return operation.open_runs is not None and operation.resumed_token > 0


def release_successor(tx: Transaction, thread: str) -> bool:
    """Make the thread's next operation due, or return False if the thread is locked.

    An application's transaction may hold that lock for any length of time.
    """
    return bool(_release_successors(tx, [thread]))


def _hand_over(tx: Transaction, names: list[str]) -> None:
    for thread in set(names) - _release_successors(tx, names):
        tx.insert(handovers, thread=thread)


def _release_successors(tx: Transaction, names: list[str]) -> set[str]:
    """Make each thread's next operation due, and return the threads that were not locked."""
    locking, held_first = _releasing(tx.connection.dialect.name)
    if free := list(tx.execute(locking, {"names": json.dumps(names)}).scalars()):
        found = tx.execute(held_first, {"names": json.dumps(free)}).scalars()
        for operation in tx.lock(filter(None, found)):
            _make_due_if_held(tx, operation)
    return set(free)


@cache
def _releasing(dialect: str) -> tuple[Executable, Executable]:
    named = name_lists.in_json(dialect, threads.c.thread)
    # A running operation is not locked here: its worker may hold it and want the thread's lock.
    is_held = (operations.c.status == Status.QUEUED.value) & operations.c.due_at.is_(None)
    first = (
        select(case((is_held, operations.c.operation_id)))
        .where(operations.c.thread == threads.c.thread, IS_UNFINISHED)
        .order_by(operations.c.number)
        .limit(literal_column("1"))
    )
    locking = select(threads.c.thread).where(named)
    return (
        locking.with_for_update(key_share=True, skip_locked=True),
        select(first.scalar_subquery()).select_from(threads).where(named),
    )
