"""Events that webhooks have yet to hear of. A row is written with its event.

Taking a row only puts it off, so the row of a worker that dies while sending comes due again.
"""

import random
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row, Select, select

from holdover.ledger.hold import Hold
from holdover.ledger.questions import asking
from holdover.ledger.sql import bulk, listings, tables
from holdover.ledger.sql.tables import events, operations, outbox
from holdover.ledger.sql.transaction import Extension, Locked, Transaction
from holdover.records import Event, EventKind, Question

# With these pauses, about three days.
MOST_TRIES = 90
_FIRST_PAUSE_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 3600
_ABANDONED_AFTER_SECONDS = 3 * 86400
_DROPPED_AT_ONCE = 200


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


@dataclass(frozen=True)
class Subscriptions(Extension):
    # The kinds of event that each webhook is told of.
    kinds: Mapping[str, set[str]] = field(default_factory=dict)

    def on_event(self, tx: Transaction, operation: Locked, kind: EventKind) -> None:
        for webhook, wanted in self.kinds.items():
            if kind in wanted:
                tx.insert(
                    outbox,
                    delivery_id=f"msg_{secrets.token_hex(16)}",
                    webhook=webhook,
                    operation_id=operation.operation_id,
                    number=operation.event_count,
                    tries=0,
                    due_at=tx.now,
                )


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
    _remove(tx, [delivery.delivery_id for delivery in over])
    for delivery, asked_seconds in failed:
        # If the count has moved on, this worker was too slow and another has the row.
        mine = outbox.update().filter_by(delivery_id=delivery.delivery_id, tries=delivery.tries)
        tx.execute(mine.values(due_at=tx.after(_pause_seconds(delivery.tries, asked_seconds))))


def lock_undelivered(tx: Transaction, operation_ids: Collection[str]) -> set[str]:
    """Those with events to deliver. With the lock, whoever removes a row sees the pruner's mark."""
    theirs = select(outbox.c.operation_id).where(
        bulk.among(tx, outbox.c.operation_id, operation_ids)
    )
    return set(tx.execute(theirs.with_for_update(read=True, key_share=True)).scalars())


def drop_abandoned(tx: Transaction) -> bool:
    """Some rows of a webhook that has left the config, if no worker has tried them for days."""
    for webhook in listings.distinct_values(tx, listings.next_value(outbox.c.webhook)):
        if webhook not in tx.extension(Subscriptions).kinds:
            old = _due(tx, webhook).where(outbox.c.due_at < tx.after(-_ABANDONED_AFTER_SECONDS))
            some = old.limit(_DROPPED_AT_ONCE).with_for_update(skip_locked=True)
            if ids := [row.delivery_id for row in tx.execute(some)]:
                _remove(tx, ids)
                return True
    return False


def _remove(tx: Transaction, delivery_ids: Sequence[str]) -> None:
    if not delivery_ids:
        return
    removing = outbox.delete().where(outbox.c.delivery_id.in_(delivery_ids))
    names = set(tx.execute(removing.returning(outbox.c.operation_id)).scalars())
    # An expression, so that the operations are found by ID and not among all that wait.
    waits = operations.c.pruning_waits_for.concat("") == Hold.WEBHOOK
    theirs = operations.update().where(bulk.among(tx, operations.c.operation_id, names), waits)
    tx.execute(theirs.values(pruning_waits_for=None))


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
    if event.kind == EventKind.ASKED:
        its = tables.questions.c.question_id == event.data["question_id"]
        asked = tx.execute(asking.WITH_THEIR_OPERATIONS.where(its)).one()
        question = asking.to_question(asked)
    text = found.result["text"] if event.kind == EventKind.COMPLETED else None
    return Delivery(row.delivery_id, row.tries + 1, event, found.agent, found.user, question, text)
