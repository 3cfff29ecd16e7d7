"""Takes a signal for an operation, and keeps it until a wait takes it."""

import secrets
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import func, select

from holdover.errors import Conflict
from holdover.ledger import lifecycle
from holdover.ledger.sql.tables import signals
from holdover.ledger.sql.transaction import Transaction, no_such_operation
from holdover.ledger.waits import awaited
from holdover.records import EventKind

MOST_KEPT = 1000


def send(
    tx: Transaction,
    operation_id: str,
    name: str,
    data: Any,
    key: str | None,
    user: str | None,
    by: str | None = None,
) -> None:
    """Store a signal. One with a key that the operation has had before changes nothing."""
    operation = tx.operation(operation_id)
    if user not in (None, operation.user):
        raise no_such_operation(operation_id)
    theirs = select(func.count()).where(signals.c.operation_id == operation_id)
    if key is not None and tx.execute(theirs.where(signals.c.key == key)).scalar():
        return
    if operation.status.finished:
        raise Conflict(f"Operation {operation_id!r} is {operation.status}, so it takes no signal.")
    if tx.execute(theirs.where(signals.c.taken_in.is_(None))).scalar_one() >= MOST_KEPT:
        raise Conflict(
            f"Operation {operation_id!r} has {MOST_KEPT:,} signals that it has not taken, and "
            "takes no more until it has. Check that its graph waits for this name."
        )
    tx.record(operation, EventKind.SIGNALLED, name=name, user=user, by=by)
    tx.insert(
        signals,
        operation_id=operation_id,
        number=operation.event_count,
        key=secrets.token_hex(16) if key is None else key,
        name=name,
        data={} if data is None else data,
        sent_at=tx.now,
    )
    if awaited.drop_signal(tx, operation, name):
        lifecycle.wake(tx, operation, "signal")


def replay(
    tx: Transaction, senders: Sequence[str], kept_steps: Collection[str], fork_id: str
) -> None:
    """Give a fork the signals of these operations, of which its kept steps may have taken some."""
    found = select(signals).where(signals.c.operation_id.in_(senders))
    rows = tx.execute(found.order_by(signals.c.sent_at, signals.c.number)).all()
    taken = {row.key: row.taken_in for row in rows if row.taken_in in kept_steps}
    again = {row.key: row for row in rows}
    # The copies get negative numbers, so that they come before the fork's own signals.
    for number, row in enumerate(again.values(), -len(again)):
        copy: dict[str, Any] = row._asdict() | {
            "operation_id": fork_id,
            "number": number,
            "taken_in": taken.get(row.key),
        }
        tx.insert(signals, **copy)
