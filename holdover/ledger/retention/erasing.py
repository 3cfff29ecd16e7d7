"""Deletes the content of the operations that `pruning` has chosen."""

from collections.abc import Collection, Sequence

from sqlalchemy import Table, exists, select, tuple_

from holdover.ledger.hold import Hold
from holdover.ledger.retention import holds
from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import (
    answers,
    attempts,
    calls,
    checkpoints,
    events,
    forks,
    inputs,
    leaked_secrets,
    operations,
    questions,
    replies,
    rounds,
    signals,
    stream_batches,
    streams,
    task_writes,
    waits,
)
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.records import EventKind

# A conversation can be of any length, so its checkpoints go in transactions of their own.
ROWS_PER_BATCH = 1000


def erase_records(tx: Transaction, pruned: Sequence[Locked]) -> None:
    """All but the checkpoints. One event takes the history's place, and ends whoever follows it."""
    if not (names := [operation.operation_id for operation in pruned]):
        return
    for details, table, key in ((rounds, calls, "call_id"), (answers, questions, "question_id")):
        theirs = select(table.c[key]).where(bulk.among(tx, table.c.operation_id, names))
        keys = tx.execute(theirs).scalars().all()
        tx.execute(details.delete().where(bulk.among(tx, details.c[key], keys)))
    for table in (
        calls,
        waits,
        signals,
        replies,
        attempts,
        events,
        inputs,
        stream_batches,
        streams,
    ):
        tx.execute(table.delete().where(bulk.among(tx, table.c.operation_id, names)))
    # A question's ID stays, so that a late answer can be told what became of it.
    asked = questions.update().where(bulk.among(tx, questions.c.operation_id, names))
    tx.execute(asked.values(ask={}, key="", checkpoint_id=None))
    for operation in pruned:
        tx.change(operation, result=None, error=None)
        tx.record(operation, EventKind.PRUNED, status=operation.status)


def erase_checkpoints(tx: Transaction) -> bool:
    """Some of those that pruned operations have left. False if there were none."""
    if not (ended := holds.take(tx, Hold.CHECKPOINTS)):
        return False
    thread_ids = {operation.thread_id for operation in ended}
    thread_ids -= _shared_with_unpruned(tx, thread_ids)
    tables = (task_writes, checkpoints, leaked_secrets)
    counts = [_erase_some(tx, table, thread_ids) for table in tables]
    if max(counts) < ROWS_PER_BATCH:
        for operation in ended:
            holds.release(tx, operation, Hold.CHECKPOINTS)
    return True


def _shared_with_unpruned(tx: Transaction, thread_ids: Collection[str]) -> set[str]:
    """An operation and its forks share checkpoints, which go with the last of them."""
    unpruned = exists().where(
        operations.c.operation_id.in_([forks.c.operation_id, forks.c.source_id]),
        operations.c.thread_id == forks.c.thread_id,  # The source of a copy is on another thread.
        operations.c.pruned_at.is_(None),
    )
    found = select(forks.c.thread_id).where(bulk.among(tx, forks.c.thread_id, thread_ids), unpruned)
    return set(tx.execute(found).scalars())


def _erase_some(tx: Transaction, table: Table, thread_ids: Collection[str]) -> int:
    theirs = select(*table.primary_key).where(bulk.among(tx, table.c.thread_id, thread_ids))
    some = tuple_(*table.primary_key).in_(theirs.limit(ROWS_PER_BATCH).correlate(None))
    return tx.execute(table.delete().where(some)).rowcount
