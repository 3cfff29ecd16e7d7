"""Stores what a job streams, a batch at a time."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, func, select

from holdover.ledger.sql.tables import stream_batches, streams
from holdover.ledger.sql.transaction import Extension, Lease, Transaction

CHANNEL = "holdover_streams"
KEPT_SECONDS = 3600
# PostgreSQL takes 8,000 bytes in one notification.
_TAGS_PER_NOTIFICATION = 800
_NOTIFYING = select(func.pg_notify(CHANNEL, bindparam("payload")))

# By reply: what a later attempt must know of it, or None once it has been dropped.
Notes = Mapping[str, Any]


class _Notification(Extension):
    """Sends one NOTIFY for a transaction, as transactions that notify commit one at a time."""

    def __init__(self) -> None:
        self.tags: set[str] = set()

    def before_commit(self, tx: Transaction) -> None:
        tags = list(self.tags)
        for start in range(0, len(tags), _TAGS_PER_NOTIFICATION):
            payload = " ".join(tags[start : start + _TAGS_PER_NOTIFICATION])
            tx.execute(_NOTIFYING, {"payload": payload})


def tag_of(operation_id: str) -> str:
    """Return an operation's short name in notifications. A collision costs only a needless read."""
    return f"{zlib.crc32(operation_id.encode()):x}"


def append(
    tx: Transaction, lease: Lease, last_part: int, parts: Sequence[Any], notes: Notes | None
) -> None:
    """Store a batch, unless it is a repeat after a commit in doubt.

    An attempt numbers its parts from 1.
    """
    operation = tx.fence(lease)
    if last_part == len(parts):
        due = tx.after(KEPT_SECONDS)
        tx.insert(streams, on_conflict="replace", operation_id=lease.operation_id, check_at=due)
    tx.insert(
        stream_batches,
        on_conflict="ignore",
        operation_id=lease.operation_id,
        attempt=lease.token,
        last_part=last_part,
        after_event=operation.event_count,
        parts=parts,
        notes=notes or None,
    )
    if tx.connection.dialect.name == "postgresql":
        tx.extension(_Notification).tags.add(tag_of(lease.operation_id))


def notes_of(tx: Transaction, operation_id: str) -> Notes:
    """Return the notes on the replies that readers have been given, and not told to drop."""
    found = select(stream_batches.c.notes).where(
        stream_batches.c.operation_id == operation_id, stream_batches.c.notes.is_not(None)
    )
    in_order = tx.execute(found.order_by(*stream_batches.primary_key)).scalars()
    latest = {reply: note for notes in in_order for reply, note in notes.items()}
    return {reply: note for reply, note in latest.items() if note is not None}
