"""Adds a delivery to the outbox. `outbox` hands deliveries to their senders."""

import secrets

from holdover.ledger.sql.tables import outbox
from holdover.ledger.sql.transaction import Transaction

# The ID of a delivery that has a recipient ends in this and the recipient.
_FOR = " for "


def add(
    tx: Transaction, channel: str, operation_id: str, number: int, recipient: str | None = None
) -> None:
    """Queue the operation's event `number`. The recipient is a user, or a run with a webhook."""
    suffix = "" if recipient is None else _FOR + recipient
    tx.insert(
        outbox,
        delivery_id=f"msg_{secrets.token_hex(16)}{suffix}",
        webhook=channel,
        operation_id=operation_id,
        number=number,
        tries=0,
        due_at=tx.now,
    )


def split_id(delivery_id: str) -> tuple[str, str]:
    """Return the message's own ID, and its recipient or an empty string."""
    message_id, _, recipient = delivery_id.partition(_FOR)
    return message_id, recipient
