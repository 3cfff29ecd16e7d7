"""Deletes the content of the operations that `pruning` has chosen."""

from collections.abc import Collection, Sequence

from sqlalchemy import Table, exists, select, tuple_

from holdover.ledger.calls import recorded
from holdover.ledger.hold import Hold
from holdover.ledger.retention import holds
from holdover.ledger.sql import bulk
from holdover.ledger.sql.agent_server_tables import runs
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
    pieces,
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
    """Delete everything but the checkpoints.

    One event replaces the history, and ends any stream that follows it.
    """
    if not (names := [operation.operation_id for operation in pruned]):
        return
    erase_calls(tx, pruned)
    theirs = select(questions.c.question_id).where(bulk.among(tx, questions.c.operation_id, names))
    keys = tx.execute(theirs).scalars().all()
    tx.execute(answers.delete().where(bulk.among(tx, answers.c.question_id, keys)))
    for table in (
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
    if with_runs := [each.operation_id for each in pruned if each.open_runs is not None]:
        their_runs = runs.update().where(bulk.among(tx, runs.c.operation_id, with_runs))
        tx.execute(their_runs.values(kwargs={}, metadata={}))
    for operation in pruned:
        tx.change(operation, result=None, error=None)
        tx.record(operation, EventKind.PRUNED, status=operation.status)


def erase_calls(tx: Transaction, pruned: Sequence[Locked]) -> None:
    """Delete the operations' calls.

    A deleted thread's operation keeps its calls of unknown outcome, if it is marked for them.
    """
    names = [operation.operation_id for operation in pruned]
    theirs = select(calls.c.call_id).where(bulk.among(tx, calls.c.operation_id, names))
    keys = set(tx.execute(theirs).scalars())
    if marked := [op.operation_id for op in pruned if op.pruning_waits_for == Hold.UNKNOWN_CALLS]:
        keys -= {row.call_id for row in recorded.unknown_of(tx, marked)}
    for table in (rounds, calls):
        tx.execute(table.delete().where(bulk.among(tx, table.c.call_id, keys)))


def erase_checkpoints(tx: Transaction) -> bool:
    """Delete a batch of the checkpoints of pruned operations. Returns False if there were none."""
    if not (ended := holds.take(tx, Hold.CHECKPOINTS)):
        return False
    if not erase_state(tx, {operation.thread_id for operation in ended}):
        for operation in ended:
            holds.release(tx, operation, Hold.CHECKPOINTS)
    return True


def erase_state(tx: Transaction, thread_ids: set[str]) -> bool:
    """Delete a batch of what is stored under these thread IDs.

    Returns whether there may be more.
    """
    unshared = thread_ids - _shared_with_unpruned(tx, thread_ids)
    tables = (task_writes, checkpoints, pieces, leaked_secrets)
    return max(_erase_some(tx, table, unshared) for table in tables) >= ROWS_PER_BATCH


def _shared_with_unpruned(tx: Transaction, thread_ids: Collection[str]) -> set[str]:
    """Return the thread IDs whose checkpoints an unpruned fork, or its source, still shares."""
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
