"""Events that webhooks have yet to hear of. `Transaction.record` writes the rows.

Taking a row only puts it off, so the row of a worker that dies while sending comes due again.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, Select, select

from holdover.ledger import questions, tables
from holdover.ledger.tables import events, operations, outbox
from holdover.ledger.transaction import Transaction
from holdover.records import Event, Question

# With these pauses, about three days.
MOST_TRIES = 90
_FIRST_PAUSE_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 3600


@dataclass(frozen=True)
class Delivery:
    """One event, on its way to one webhook."""

    delivery_id: str
    # This one included.
    tries: int
    event: Event
    agent: str
    user: str | None
    question: Question | None
    result_text: str | None


def has_due(tx: Transaction, webhook: str) -> bool:
    return tx.execute(_due(tx, webhook).limit(1)).first() is not None


def take(tx: Transaction, webhook: str, most: int, for_seconds: float) -> list[Delivery]:
    """The deliveries that are due, which no other worker gets for `for_seconds`."""
    rows = tx.execute(_due(tx, webhook).limit(most).with_for_update(skip_locked=True)).all()
    deliveries = [_delivery(tx, row) for row in rows]
    for each in deliveries:
        due_at = tx.after(for_seconds)
        tx.update(outbox, delivery_id=each.delivery_id, tries=each.tries, due_at=due_at)
    return deliveries


def settle(
    tx: Transaction, arrived: Sequence[Delivery], failed: Sequence[tuple[Delivery, float]]
) -> None:
    """Each failure comes with the seconds that the receiver asked to be left alone for."""
    over = [*arrived, *(delivery for delivery, _ in failed if delivery.tries >= MOST_TRIES)]
    if ids := [delivery.delivery_id for delivery in over]:
        tx.execute(outbox.delete().where(outbox.c.delivery_id.in_(ids)))
    for delivery, asked_seconds in failed:
        # If the count has moved on, this worker was too slow and another has the row.
        mine = outbox.update().filter_by(delivery_id=delivery.delivery_id, tries=delivery.tries)
        tx.execute(mine.values(due_at=tx.after(_pause_seconds(delivery.tries, asked_seconds))))


def _pause_seconds(tries: int, asked_seconds: float) -> float:
    ceiling = min(_FIRST_PAUSE_SECONDS * 2 ** (tries - 1), _LONGEST_PAUSE_SECONDS)
    return max(random.uniform(0.8 * ceiling, ceiling), min(asked_seconds, _LONGEST_PAUSE_SECONDS))


def _due(tx: Transaction, webhook: str) -> Select[*tuple[Any, ...]]:
    due = select(outbox).where(outbox.c.webhook == webhook, outbox.c.due_at <= tx.now)
    return due.order_by(outbox.c.due_at)


def _delivery(tx: Transaction, row: Row[*tuple[Any, ...]]) -> Delivery:
    found = tx.execute(
        select(events, operations.c.agent, operations.c.user, operations.c.result)
        .join_from(events, operations)
        .where(events.c.operation_id == row.operation_id, events.c.number == row.number)
    ).one()
    event = Event(row.operation_id, row.number, found.at, found.kind, found.data)
    question = None
    if event.kind == "asked":
        its = tables.questions.c.question_id == event.data["question_id"]
        asked = tx.execute(questions.WITH_THEIR_OPERATIONS.where(its)).one()
        question = questions.to_question(asked)
    text = found.result["text"] if event.kind == "completed" else None
    return Delivery(row.delivery_id, row.tries + 1, event, found.agent, found.user, question, text)
