"""What is particular to parking an operation that a run of the Agent Server's API has resumed.

A run may answer only some questions. The others then stay open while the job runs.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import select

from holdover.ledger import lifecycle
from holdover.ledger.questions import asking
from holdover.ledger.questions.asks import Ask
from holdover.ledger.sql.tables import events, operations
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.records import EventKind, Status


def standing_questions(
    tx: Transaction, operation: Locked, asks: Sequence[Ask]
) -> Collection[str] | None:
    """The keys of those that are open already. None if the attempt has missed an answer."""
    if operation.open_runs is None or not operation.resumed_token:
        return ()
    news = select(events.c.kind).where(
        events.c.operation_id == operation.operation_id,
        events.c.kind.in_([EventKind.CLAIMED, EventKind.ANSWERED]),
    )
    if tx.execute(news.order_by(events.c.number.desc()).limit(1)).scalar() == EventKind.ANSWERED:
        return None
    standing = {row.key for row in asking.open_of(tx, operation)}
    asking.withdraw(tx, operation, list(standing - {ask.key for ask in asks}))
    return standing


def give_way(tx: Transaction, parked: Locked) -> None:
    """New input drops an interrupt, also if it was in line before the interrupt came."""
    if parked.open_runs is None:
        return
    behind = select(operations.c.operation_id).where(
        operations.c.thread == parked.thread,
        lifecycle.IS_UNFINISHED,
        operations.c.number > parked.number,
        operations.c.open_runs.is_not(None),
    )
    if name := tx.execute(behind.order_by(operations.c.number).limit(1)).scalar():
        data = {"user": parked.user, "replaced_by": name}
        lifecycle.move(tx, parked, Status.CANCELLED, EventKind.CANCELLED, **data)
