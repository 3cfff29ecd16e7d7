"""Which of the servers' tasks a worker is to poll or cancel now, and what follows from that."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, select

from holdover.ledger import lifecycle
from holdover.ledger.calls.server_tasks import forget
from holdover.ledger.requests import forking
from holdover.ledger.sql.tables import operations, server_tasks
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Status

MOST_CANCELS = 20
_LONGEST_PAUSE_SECONDS = 300
_UNAWAITED_SECONDS = 60
_SPARED_SECONDS = 10
_FAILED_SECONDS = 3600


@dataclass(frozen=True)
class DueTask:
    operation_id: str
    user: str | None
    call_id: str
    round: int
    server: str
    task_id: str
    # True if the task is to be cancelled, and False if it is to be polled.
    is_unwanted: bool


def any_due(tx: Transaction, agents: Collection[str], busy: Collection[str] = ()) -> bool:
    return tx.execute(_due(tx, agents, busy).limit(1)).first() is not None


def take_due(
    tx: Transaction, agents: Collection[str], most: int, busy: Collection[str] = ()
) -> list[DueTask]:
    """Return the tasks to poll or cancel now. Each becomes due again, in case this worker fails."""
    taken = []
    wanted = _due(tx, agents, busy).limit(most).with_for_update(of=server_tasks, skip_locked=True)
    for row in tx.execute(wanted).all():
        status, cancels = Status(row.status), row.cancels
        if row.pruned_at or status is Status.COMPLETED or cancels >= MOST_CANCELS:
            forget(tx, row.call_id, row.round)
            continue
        is_unwanted = is_polled = False
        if status is Status.FAILED:  # The task is kept, as a retry would continue with it.
            seconds = _FAILED_SECONDS
        elif status.finished and _a_fork_may_use_it(tx, row.operation_id):
            seconds = _SPARED_SECONDS
        elif status.finished:
            is_unwanted, cancels = True, cancels + 1
            seconds = min(2**cancels, _LONGEST_PAUSE_SECONDS)
        elif status is Status.WAITING:  # Some servers keep a task for as long as it is polled.
            is_polled, seconds = True, max(row.poll_seconds, _UNAWAITED_SECONDS)
        else:
            is_polled, seconds = _awaits(row.waiting_for, row.call_id), row.poll_seconds
        key = {"call_id": row.call_id, "round": row.round}
        tx.update(server_tasks, **key, due_at=tx.after(seconds), cancels=cancels)
        if is_unwanted or is_polled:
            names = row.operation_id, row.user, row.call_id, row.round, row.server, row.task_id
            taken.append(DueTask(*names, is_unwanted))
    return taken


def note_cancelled(tx: Transaction, operation_id: str, task: DueTask) -> None:
    """Forget a cancelled task, unless its job was retried meanwhile and must still hear of it."""
    if tx.operation(operation_id).status.finished:
        forget(tx, task.call_id, task.round)


def wake(tx: Transaction, operation_id: str, task: DueTask) -> None:
    """Wake the job that waits for a task which has ended or needs input."""
    operation = tx.operation(operation_id)
    if _awaits(operation.waiting_for, task.call_id):
        lifecycle.wake(tx, operation, "task")


def _due(
    tx: Transaction, agents: Collection[str], busy: Collection[str]
) -> Select[*tuple[Any, ...]]:
    """Select the due tasks, except those of the `busy` servers."""
    return (
        select(server_tasks, *operations.c["user", "status", "waiting_for", "pruned_at"])
        .join(operations, operations.c.operation_id == server_tasks.c.operation_id)
        .where(server_tasks.c.due_at <= tx.now, operations.c.agent.in_(agents))
        .where(server_tasks.c.server.not_in(busy))
        .order_by(server_tasks.c.due_at)
    )


def _awaits(waiting_for: list[dict[str, Any]] | None, call_id: str) -> bool:
    return any((each["kind"], each["key"]) == ("task", call_id) for each in waiting_for or ())


def _a_fork_may_use_it(tx: Transaction, operation_id: str | None) -> bool:
    """Whether a fork may still need the operation's task.

    A fork inherits the calls of the operations that it replaces, and of their descendants.
    """
    about = select(*operations.c["number", "parent", "status"])
    while operation_id and (row := tx.execute(about.filter_by(operation_id=operation_id)).first()):
        if fork_id := forking.replacing(tx, [row.number]).get(row.number):
            status = Status(tx.execute(about.filter_by(operation_id=fork_id)).one().status)
            if not status.finished or status is Status.FAILED:
                return True
        operation_id = row.parent
    return False
