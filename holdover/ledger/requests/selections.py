"""Cancels or retries many operations, in short transactions."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import select

from holdover.errors import Conflict
from holdover.ledger.requests import backlog, controls
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.ledger.sql.tables import operations
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Status

Action = Literal["cancel", "retry"]

OPERATIONS_PER_TRANSACTION = 100
STATUSES: dict[Action, list[Status]] = {
    "cancel": [status for status in Status if not status.finished],
    "retry": [Status.FAILED, Status.EXPIRED],
}


def apply(
    tx: Transaction,
    action: Action,
    numbers: Sequence[int],
    user: str | None,
    by: str | None,
    limit: BacklogLimit | None,
) -> dict[str, str]:
    """Cancel or retry the operations in order, and return the reason for each refusal."""
    found = select(*operations.c["number", "operation_id"]).where(operations.c.number.in_(numbers))
    names = {row.number: row.operation_id for row in tx.execute(found)}
    control, refusals = controls.cancel if action == "cancel" else controls.retry, {}
    for operation in tx.lock(names[number] for number in numbers):
        try:
            control(tx, operation.operation_id, user, by)
        except Conflict as refusal:  # A refusal is raised before anything is changed.
            refusals[operation.operation_id] = str(refusal)
    backlog.enforce(tx, limit if action == "retry" else None)
    return refusals
