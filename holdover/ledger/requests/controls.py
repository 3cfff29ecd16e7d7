"""What people do to an operation that exists: cancel it, or retry it."""

from sqlalchemy import or_, select

from holdover.errors import Conflict
from holdover.ledger import lifecycle
from holdover.ledger.requests import backlog, forking
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.ledger.sql.tables import answers, operations, questions, waits
from holdover.ledger.sql.transaction import Locked, Transaction, no_such_operation
from holdover.records import EventKind, Status


def cancel(tx: Transaction, operation_id: str, user: str | None, by: str | None = None) -> None:
    operation = _own(tx, operation_id, user)
    if operation.status is Status.CANCELLED:
        return
    if operation.status.finished:
        raise Conflict(
            f"Operation {operation_id!r} is {operation.status}, so there is nothing to cancel."
        )
    lifecycle.move(tx, operation, Status.CANCELLED, EventKind.CANCELLED, user=user, by=by)


def retry(
    tx: Transaction,
    operation_id: str,
    user: str | None,
    by: str | None = None,
    limit: BacklogLimit | None = None,
) -> None:
    operation = _own(tx, operation_id, user)
    if operation.status not in (Status.FAILED, Status.EXPIRED):
        raise Conflict(
            f"Operation {operation_id!r} is {operation.status}. Only one that has failed or "
            "expired can be retried; to run the job anew, submit it under another ID."
        )
    if operation.pruned_at:
        raise Conflict(
            f"Operation {operation_id!r} was pruned, so nothing is left to continue from, and a "
            "retry would repeat its calls. To run the job anew, submit it under another ID."
        )
    forking.check_retry(tx, operation)
    if operation.thread is not None:
        _hold_successors(tx, operation, operation.thread)
    # An answer of `fail` has had its effect. Left in force it would fail every retry.
    tx.execute(
        questions.update()
        .where(
            questions.c.operation_id == operation_id,
            select(answers)
            .where(answers.c.question_id == questions.c.question_id, answers.c.action == "fail")
            .exists(),
        )
        .values(status="closed")
    )
    if operation.child_count:  # A child that had failed may have been retried meanwhile.
        joins = waits.c.operation_id == operation_id, waits.c.key.startswith("child/")
        tx.execute(waits.update().where(*joins).values(outcome=None))
    tx.change(operation, error=None, resumed_token=operation.token, pruning_waits_for=None)
    lifecycle.note_progress(tx, operation)
    if _is_behind_another(tx, operation):  # Its deadline passed while it waited on its thread.
        lifecycle.move(tx, operation, Status.QUEUED, EventKind.RETRIED, user=user, by=by)
    else:
        lifecycle.requeue(tx, operation, EventKind.RETRIED, user=user, by=by)
    backlog.enforce(tx, limit)


def _is_behind_another(tx: Transaction, operation: Locked) -> bool:
    if operation.thread is None:
        return False
    first = lifecycle.first_on_thread(tx, operation.thread)
    return first is not None and first.number < operation.number


def _own(tx: Transaction, operation_id: str, user: str | None) -> Locked:
    operation = tx.operation(operation_id)
    if user not in (None, operation.user):
        raise no_such_operation(operation_id)
    return operation


def _hold_successors(tx: Transaction, operation: Locked, thread: str) -> None:
    lifecycle.lock_thread(tx, thread)
    later = select(operations.c.operation_id).where(
        operations.c.thread == thread,
        operations.c.number > operation.number,
        or_(
            operations.c.token > 0,
            operations.c.due_at.is_not(None),
            operations.c.tickets.is_not(None),
        ),
    )
    for successor in tx.lock(tx.execute(later.order_by(operations.c.number).limit(1)).scalars()):
        if successor.token:
            raise Conflict(
                f"Operation {operation.operation_id!r} cannot be retried: "
                f"{successor.operation_id!r} has since started on its thread. Submit the job "
                "again under another ID."
            )
        lifecycle.hold_back(tx, successor)
