"""Skips waiting time in a drill. The clock itself cannot jump, as workers would count as lost."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import select

from holdover.ledger.sql.tables import waits
from holdover.ledger.sql.transaction import Transaction


def skip_to(tx: Transaction, operation_ids: Iterable[str], moment: datetime) -> None:
    """Bring the ends of the operations' waits forward by the time that is left until `moment`."""
    if moment <= tx.now:
        return
    span = moment - tx.now
    for operation in tx.lock(operation_ids):
        name = operation.operation_id
        for row in tx.execute(select(waits).filter_by(operation_id=name)).all():
            if row.until and not row.outcome:
                tx.update(waits, operation_id=name, key=row.key, until=row.until - span)
        if operation.waiting_for:
            earlier = [
                each | {"until": (datetime.fromisoformat(each["until"]) - span).isoformat()}
                if each["until"]
                else each
                for each in operation.waiting_for
            ]
            wake_at = operation.wake_at and operation.wake_at - span
            tx.change(operation, waiting_for=earlier, wake_at=wake_at)
