"""What is particular to parking an operation that a run of the Agent Server's API has resumed.

A run may answer only some questions. The others then stay open while the job runs.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from sqlalchemy import func, select

from holdover.ledger import lifecycle, open_questions
from holdover.ledger.questions import answers, asking
from holdover.ledger.questions.asks import Ask
from holdover.ledger.sql.tables import events, inputs, operations
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.records import EventKind, Status


def standing_questions(
    tx: Transaction, operation: Locked, asks: Sequence[Ask]
) -> Collection[str] | None:
    """Return the keys of the questions that are open already.

    Returns None if an answer arrived after the attempt began.
    """
    if operation.open_runs is None or not operation.resumed_token:
        return ()
    news = select(events.c.kind).where(
        events.c.operation_id == operation.operation_id,
        events.c.kind.in_([EventKind.CLAIMED, EventKind.ANSWERED]),
    )
    if tx.execute(news.order_by(events.c.number.desc()).limit(1)).scalar() == EventKind.ANSWERED:
        return None
    standing = {row.key for row in open_questions.of(tx, operation)}
    asking.withdraw(tx, operation, list(standing - {ask.key for ask in asks}))
    return standing


def answer_early(
    tx: Transaction,
    operation: Locked,
    asks: Sequence[Ask],
    checkpoint_id: str | None,
    ttl_seconds: float,
) -> bool:
    """Whether the run came with an answer to one of these, from before an edit or a copy.

    It counts only at the first park, and for a question that is exactly the one that was seen.
    """
    if operation.open_runs is None or operation.resumed_token:
        return False
    its = select(inputs.c.run_settings).filter_by(operation_id=operation.operation_id)
    if not (early := (tx.execute(its).scalar() or {}).get("early_answers")):
        return False
    counts = Counter(ask.content_digest for ask in asks)
    for ask in asks:
        if counts[ask.content_digest] == 1 and ask.content_digest in early:
            action, content, user, by = early[ask.content_digest]
            if user is None or user in asking.who_may_answer(ask, operation.user):
                question_id = asking.put(tx, operation, ask, checkpoint_id, ttl_seconds)
                answers.store(tx, operation, question_id, action, content, user, by)
                tx.change(operation, resumed_token=operation.token)
    return operation.resumed_token > 0


def give_way(tx: Transaction, parked: Locked) -> None:
    """Cancel a parked operation if a run with new input is already waiting behind it."""
    if parked.open_runs is None:
        return
    behind = select(operations.c.operation_id).where(
        operations.c.thread == parked.thread,
        lifecycle.IS_UNFINISHED,
        operations.c.number > parked.number,
        operations.c.open_runs.is_not(None),
        func.coalesce(operations.c.start_at, tx.now) <= tx.now,
    )
    if name := tx.execute(behind.order_by(operations.c.number).limit(1)).scalar():
        data = {"user": parked.user, "replaced_by": name}
        lifecycle.move(tx, parked, Status.CANCELLED, EventKind.CANCELLED, **data)
