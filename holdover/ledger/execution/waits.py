"""Fixes a wait's end when the graph first reaches it, and what came of it when that is known."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select

from holdover.ledger import views
from holdover.ledger.sql.tables import signals, waits
from holdover.ledger.sql.transaction import Lease, Locked, Transaction
from holdover.ledger.waits import awaited
from holdover.ledger.waits.awaited import Awaited
from holdover.records import EventKind, to_json


@dataclass(frozen=True)
class Ended:
    """A signal's data, the children as JSON, or None if the time has come."""

    value: Any


def reach(
    tx: Transaction,
    lease: Lease,
    wait: Awaited,
    end: datetime | timedelta | None,
    checkpoint_id: str,
) -> Ended | Awaited:
    """Record that the graph has reached a wait.

    Returns the wait's outcome, which never changes, or else what to park on.
    """
    operation = tx.fence(lease)
    where: dict[str, Any] = {"operation_id": lease.operation_id, "key": wait.key}
    row = tx.execute(select(waits).filter_by(**where)).first()
    if row and row.outcome:
        return Ended(**row.outcome)
    if row:
        wait = replace(wait, until=row.until)
    else:
        wait = replace(wait, until=tx.now + end if isinstance(end, timedelta) else end)
        tx.insert(waits, **where, until=wait.until)
    if (ended := _outcome(tx, operation, wait, checkpoint_id)) is None:
        return wait
    tx.update(waits, **where, outcome=vars(ended))
    timed_out = wait.kind == "signal" and ended.value is None
    tx.record(operation, EventKind.WAIT_ENDED, wait=wait.kind, name=wait.name, timed_out=timed_out)
    return ended


def of_operation(tx: Transaction, operation_id: str) -> dict[str, Ended | None]:
    found = select(waits.c.key, waits.c.outcome).filter_by(operation_id=operation_id)
    return {key: outcome and Ended(**outcome) for key, outcome in tx.execute(found)}


def _outcome(tx: Transaction, operation: Locked, wait: Awaited, checkpoint_id: str) -> Ended | None:
    if wait.kind == "child":
        if not awaited.have_ended(tx, wait.children):
            return None
        # The children are read as their user sees them, since the graph may pass them on. They
        # are not redacted, as a `${...}` may be no secret and the graph may need its value.
        children = views.named(tx, wait.children, operation.user or "", as_stored=True)
        return Ended(to_json(children))
    if wait.kind == "signal" and (signal := awaited.next_signal(tx, operation, wait)):
        tx.update(
            signals, operation_id=signal.operation_id, number=signal.number, taken_in=checkpoint_id
        )
        return Ended(signal.data)
    return Ended(None) if wait.until is not None and wait.until <= tx.now else None
