"""Deletes what a job has streamed, an hour after the job has ended."""

from datetime import timedelta

from sqlalchemy import select, tuple_

from holdover.ledger.sql import bulk, listings
from holdover.ledger.sql.tables import operations, stream_batches, streams
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.streams.batches import KEPT_SECONDS

_STREAMS_AT_ONCE = 100
_BATCHES_AT_ONCE = 5000
_LOCKED_PAUSE_SECONDS = 10


def delete_expired(tx: Transaction) -> int:
    """Looks at some streams whose time may have come, and returns how many.

    A job that is unfinished now cannot be due within the hour, so its end need not be written here.
    """
    due = select(streams.c.operation_id).where(streams.c.check_at <= tx.now)
    page = due.order_by(streams.c.check_at).limit(_STREAMS_AT_ONCE)
    if not (names := list(listings.in_index_order(tx, page.with_for_update(skip_locked=True)))):
        return 0
    # The operations are locked, so that no retry begins to stream while this deletes.
    locked = tx.lock(names, skip_locked=True)
    finished = [each.operation_id for each in locked if each.status.finished]
    ends = select(*operations.c["operation_id", "updated_at"])
    check_at = dict.fromkeys(names, tx.after(_LOCKED_PAUSE_SECONDS))
    check_at |= {each.operation_id: tx.after(KEPT_SECONDS) for each in locked}
    for name, ended_at in tx.execute(
        ends.where(bulk.among(tx, operations.c.operation_id, finished))
    ):
        check_at[name] = ended_at + timedelta(seconds=KEPT_SECONDS)
    for name, moment in check_at.items():
        if moment > tx.now:
            tx.update(streams, operation_id=name, check_at=moment)
    if expired := [name for name, moment in check_at.items() if moment <= tx.now]:
        _delete_some(tx, expired)
    return len(names)


def _delete_some(tx: Transaction, names: list[str]) -> None:
    key = stream_batches.primary_key
    theirs = select(*key).where(bulk.among(tx, stream_batches.c.operation_id, names))
    some = tuple_(*key).in_(theirs.limit(_BATCHES_AT_ONCE).correlate(None))
    if tx.execute(stream_batches.delete().where(some)).rowcount < _BATCHES_AT_ONCE:
        tx.execute(streams.delete().where(bulk.among(tx, streams.c.operation_id, names)))
