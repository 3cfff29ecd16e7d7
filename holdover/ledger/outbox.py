"""Events that webhooks and people have yet to hear of. A row is written with its event.

A row waits in a channel, which the column `webhook` names: a webhook, or one audience of a
`[notifications]` table.

Taking a row only puts it off, so the row of a worker that dies while sending comes due again.
"""

import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row, Select, select

from holdover.config import Config
from holdover.config.notifications import Audience
from holdover.ledger import deliveries, open_questions
from holdover.ledger.hold import Hold
from holdover.ledger.questions import asking
from holdover.ledger.sql import bulk, listings, tables
from holdover.ledger.sql.tables import events, operations, outbox
from holdover.ledger.sql.transaction import Extension, Locked, Transaction
from holdover.ledger.state import leaked_secrets, redaction
from holdover.records import Event, EventKind, Question

# With the pauses below, this many tries take about three days.
MOST_TRIES = 90
_FIRST_PAUSE_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 3600
_ABANDONED_AFTER_SECONDS = 3 * 86400
_DROPPED_AT_ONCE = 200


@dataclass(frozen=True)
class Delivery:
    """One event, on its way to one receiver. Its texts are redacted."""

    delivery_id: str
    # The count includes the present try.
    tries: int
    event: Event
    agent: str
    user: str | None
    question: Question | None
    result_text: str | None
    question_is_open: bool

    @property
    def recipient(self) -> str:
        """The user or the run that the delivery is for, in a channel that has recipients."""
        return deliveries.split_id(self.delivery_id)[1]

    @property
    def message_id(self) -> str:
        return deliveries.split_id(self.delivery_id)[0]


@dataclass(frozen=True)
class Subscriptions(Extension):
    # The kinds of event that each webhook is told of.
    kinds: Mapping[str, set[str]] = field(default_factory=dict)

    def on_event(self, tx: Transaction, operation: Locked, kind: EventKind) -> None:
        for webhook, wanted in self.kinds.items():
            if kind in wanted:
                deliveries.add(tx, webhook, operation.operation_id, operation.event_count)


@dataclass(frozen=True)
class Notices(Extension):
    """Gives each recipient of a new question a row, so that each is retried alone."""

    channels: Mapping[str, Audience] = field(default_factory=dict)
    # By operation and event number. A question's own row is written after its event.
    _asked: set[tuple[str, int]] = field(default_factory=set)

    def on_event(self, tx: Transaction, operation: Locked, kind: EventKind) -> None:
        if self.channels and kind == EventKind.ASKED:
            self._asked.add((operation.operation_id, operation.event_count))

    def before_commit(self, tx: Transaction) -> None:
        if not self._asked:
            return
        theirs = bulk.among(tx, tables.questions.c.operation_id, {name for name, _ in self._asked})
        found = asking.WITH_THEIR_OPERATIONS.where(theirs, open_questions.IS_OPEN_UNINDEXED)
        for row in tx.execute(found).all():
            if (row.operation_id, row.number) in self._asked:
                question = asking.to_question(row)
                for channel, audience in self.channels.items():
                    for user in _recipients(question, audience):
                        deliveries.add(tx, channel, row.operation_id, row.number, user)
        tx.flush()


def channel_of(notification: str, audience: Audience) -> str:
    return f"{notification}/{audience}"  # No webhook's name has a slash.


def notification_channels(config: Config) -> dict[str, Audience]:
    return {
        channel_of(name, audience): audience
        for name, settings in config.notifications.items()
        for audience in settings.audiences
    }


def _recipients(question: Question, audience: Audience) -> Collection[str | None]:
    """Return the users to notify. None stands for an audience that has one address."""
    users = asking.who_may_answer(question, question.user)
    if audience is Audience.USERS:
        return users
    needs_operator = question.request_type == "reconcile" or not users
    return [None] if audience is Audience.TEAM or needs_operator else []


def has_due(tx: Transaction, channel: str) -> bool:
    return tx.execute(_due(tx, channel).limit(1)).first() is not None


def take(tx: Transaction, channel: str, most: int, for_seconds: float) -> list[Delivery]:
    """The deliveries that are due, which no other worker gets for `for_seconds`."""
    rows = tx.execute(_due(tx, channel).limit(most).with_for_update(skip_locked=True)).all()
    taken = [_delivery(tx, row) for row in rows]
    for each in taken:
        due_at = tx.after(for_seconds)
        tx.update(outbox, delivery_id=each.delivery_id, tries=each.tries, due_at=due_at)
    return taken


def settle(
    tx: Transaction, arrived: Sequence[Delivery], failed: Sequence[tuple[Delivery, float]]
) -> None:
    """Remove the deliveries that are over, and schedule the next try of the others.

    Each failure comes with the pause, in seconds, that the receiver asked for.
    """
    over = [*arrived, *(delivery for delivery, _ in failed if delivery.tries >= MOST_TRIES)]
    _remove(tx, [delivery.delivery_id for delivery in over])
    for delivery, asked_seconds in failed:
        # If the count has moved on, this worker was too slow and another has the row.
        mine = outbox.update().filter_by(delivery_id=delivery.delivery_id, tries=delivery.tries)
        tx.execute(mine.values(due_at=tx.after(_pause_seconds(delivery.tries, asked_seconds))))


def lock_undelivered(tx: Transaction, operation_ids: Collection[str]) -> set[str]:
    """Return the operations that have events to deliver, and lock those rows.

    Whoever removes a locked row then sees the pruner's mark.
    """
    theirs = select(outbox.c.operation_id).where(
        bulk.among(tx, outbox.c.operation_id, operation_ids)
    )
    return set(tx.execute(theirs.with_for_update(read=True, key_share=True)).scalars())


def drop_abandoned(tx: Transaction) -> bool:
    """Delete a batch of rows of a channel that has left the config and was not tried for days."""
    configured = {*tx.extension(Subscriptions).kinds, *tx.extension(Notices).channels}
    for channel in listings.distinct_values(tx, listings.next_value(outbox.c.webhook)):
        if channel not in configured:
            old = _due(tx, channel).where(outbox.c.due_at < tx.after(-_ABANDONED_AFTER_SECONDS))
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
    # An expression makes the planner find the operations by ID, and not among all that wait.
    waits = operations.c.pruning_waits_for.concat("") == Hold.WEBHOOK
    theirs = operations.update().where(bulk.among(tx, operations.c.operation_id, names), waits)
    tx.execute(theirs.values(pruning_waits_for=None))


def _pause_seconds(tries: int, asked_seconds: float) -> float:
    ceiling = min(_FIRST_PAUSE_SECONDS * 2 ** (tries - 1), _LONGEST_PAUSE_SECONDS)
    return max(random.uniform(0.8 * ceiling, ceiling), min(asked_seconds, _LONGEST_PAUSE_SECONDS))


def _due(tx: Transaction, channel: str) -> Select[*tuple[Any, ...]]:
    due = select(outbox).where(outbox.c.webhook == channel, outbox.c.due_at <= tx.now)
    return due.order_by(outbox.c.due_at)


def _delivery(tx: Transaction, row: Row[*tuple[Any, ...]]) -> Delivery:
    found = tx.execute(
        select(events, *operations.c["agent", "user", "result"], leaked_secrets.LEAKY_THREAD)
        .join_from(events, operations)
        .where(events.c.operation_id == row.operation_id, events.c.number == row.number)
    ).one()
    event = Event(row.operation_id, row.number, found.at, found.kind, found.data)
    hiding = leaked_secrets.environment(tx, found)
    event = redaction.of_event(event, hiding)
    question, is_open = None, False
    if event.kind == EventKind.ASKED:
        its = tables.questions.c.question_id == event.data["question_id"]
        asked = tx.execute(asking.WITH_THEIR_OPERATIONS.where(its)).one()
        question = redaction.of_question(asking.to_question(asked), hiding)
        is_open = asked.status == "open" and not (asked.expires_at and asked.expires_at <= tx.now)
    text = hiding.redact(found.result["text"]) if event.kind == EventKind.COMPLETED else None
    return Delivery(
        row.delivery_id, row.tries + 1, event, found.agent, found.user, question, text, is_open
    )
