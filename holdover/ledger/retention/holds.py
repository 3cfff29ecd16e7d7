"""What the pruning of an operation waits for.

The mark takes an operation out of the index of prunable ones, so that no pass looks at it again
until whoever removes the cause has cleared it.
"""

from sqlalchemy import ColumnElement, select, true

from holdover.ledger.hold import Hold
from holdover.ledger.sql import listings
from holdover.ledger.sql.tables import operations
from holdover.ledger.sql.transaction import Locked, Transaction

_AT_ONCE = 50


def take(tx: Transaction, hold: Hold) -> list[Locked]:
    """Lock a batch of the operations that have this mark, skipping locked ones."""
    return _lock(tx, hold, true(), skip_locked=True)


def clear(tx: Transaction, hold: Hold, which: ColumnElement[bool]) -> list[Locked]:
    """Clear a batch of marks, and return their operations.

    It waits for locks, as a skipped mark might stay for good.
    """
    found = _lock(tx, hold, which, skip_locked=False)
    for operation in found:
        release(tx, operation, hold)
    return found


def release(tx: Transaction, operation: Locked, hold: Hold) -> None:
    if operation.pruning_waits_for == hold:
        tx.change(operation, pruning_waits_for=None)


def _lock(
    tx: Transaction, hold: Hold, which: ColumnElement[bool], *, skip_locked: bool
) -> list[Locked]:
    found = select(operations.c.operation_id).where(operations.c.pruning_waits_for == hold, which)
    page = found.order_by(operations.c.thread).limit(_AT_ONCE)
    locking = page.with_for_update(key_share=True, skip_locked=skip_locked)
    return tx.lock(listings.in_index_order(tx, locking))
