"""Deletes a thread, or all but its latest run: on request, or when its time to live has passed.

A deleted thread is closed at once. Its content goes in batches, and until the last of it has gone
its `check_at` is set, so that a worker finishes what a server could not.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import ColumnElement, exists, func, select

from holdover.ledger import lifecycle
from holdover.ledger.agent_server import runs, threads
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.connection.database import Database
from holdover.ledger.hold import Hold
from holdover.ledger.retention import api_threads as closing
from holdover.ledger.retention import erasing, passes, pruning
from holdover.ledger.sql import bulk, listings
from holdover.ledger.sql.agent_server_tables import api_threads
from holdover.ledger.sql.tables import calls, forks, operations, server_tasks
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state import checkpoints

# A thread that cannot be deleted yet is checked again after a pause within these bounds.
_SOONEST, _LATEST = timedelta(minutes=1), timedelta(hours=6)
# Each batch considers this many of a thread's oldest operations.
_CANDIDATES = 500


def delete(tx: Transaction, thread: Thread, user: str | None, by: str) -> None:
    """Cancel what is unfinished, and close the thread. Follow it with `erase`."""
    runs.cancel_all(tx, thread.thread, user, by)
    threads.lock(tx, thread)
    closing.close(tx, thread.thread, check_at=tx.now + _SOONEST)


def erase(database: Database, thread: str) -> None:
    while passes.gently(database, _erase_some, thread):
        pass


def keep_latest(database: Database, thread: str) -> None:
    while passes.gently(database, _prune_some_earlier, thread):
        pass


def due(tx: Transaction, most: int) -> Sequence[str]:
    """Return the threads that are due for a `check`."""
    found = select(api_threads.c.thread).where(api_threads.c.check_at <= tx.now)
    return tx.execute(found.order_by(api_threads.c.check_at).limit(most)).scalars().all()


def check(database: Database, thread: str) -> None:
    if strategy := database.write(_expire, thread):
        (keep_latest if strategy == "keep_latest" else erase)(database, thread)


def _expire(tx: Transaction, thread: str) -> str | None:
    """Return the strategy by which to prune the thread now, if any.

    A thread in use never expires.
    """
    lifecycle.lock_thread(tx, thread)
    its = select(api_threads).filter_by(thread=thread).where(api_threads.c.check_at <= tx.now)
    if (row := tx.execute(its.with_for_update(key_share=True)).first()) is None:
        return None
    if row.thread_id is None:
        tx.update(api_threads, thread=thread, check_at=tx.now + _pause(tx.now - row.updated_at))
        return "delete"
    ttl = timedelta(minutes=row.ttl_minutes)
    last = select(operations.c.updated_at).filter_by(thread=thread)
    # A job that was submitted outside this API does not update the thread's own time.
    changed = tx.execute(last.order_by(operations.c.number.desc()).limit(1)).scalar()
    expires_at = max(row.updated_at, changed or row.updated_at) + ttl
    if expires_at > tx.now or lifecycle.first_on_thread(tx, thread):
        check_at = expires_at if expires_at > tx.now else tx.now + _pause(ttl)
        tx.update(api_threads, thread=thread, check_at=check_at)
        return None
    if row.ttl_strategy == "delete":
        closing.close(tx, thread, check_at=tx.now + _SOONEST)
    else:
        tx.update(api_threads, thread=thread, check_at=tx.now + max(ttl, _SOONEST))
    return str(row.ttl_strategy)


def _pause(span: timedelta) -> timedelta:
    return min(max(span, _SOONEST), _LATEST)


def _erase_some(tx: Transaction, thread: str) -> bool:
    """Erase one batch of a deleted thread. Returns False once nothing more can go for now."""
    if _prune_some(tx, _oldest_unpruned(tx, thread)):
        return True
    family = _family(tx, thread)
    theirs = select(operations.c.operation_id).where(
        bulk.among(tx, operations.c.operation_id, family)
    )
    unpruned = tx.execute(theirs.where(operations.c.pruned_at.is_(None))).scalars().all()
    if any(
        _prune_some(tx, unpruned[n : n + _CANDIDATES]) for n in range(0, len(unpruned), _CANDIDATES)
    ):
        return True
    # An operation that is not pruned can be retried, which without its state would repeat calls.
    needed = {family[name] for name in unpruned}
    if erasing.erase_state(tx, {thread, *family.values()} - needed):
        return True
    with_calls = theirs.where(
        operations.c.pruned_at.is_not(None),
        exists().where(calls.c.operation_id == operations.c.operation_id),
    )
    kept = tx.lock(tx.execute(with_calls).scalars())
    erasing.erase_calls(tx, _mark_unknown_calls(tx, kept))
    if not (unpruned or any(each.pruning_waits_for == Hold.UNKNOWN_CALLS for each in kept)):
        tx.update(api_threads, thread=thread, check_at=None)
    return False


def _prune_some_earlier(tx: Transaction, thread: str) -> bool:
    """Prune one batch of a thread's earlier operations.

    The latest run stays, and so do operations whose calls a later fork or edit must know.
    """
    its = operations.c.thread == thread
    if (head := checkpoints.last_of_thread(tx, thread)) is None:
        return False
    ended = select(func.max(operations.c.number)).where(
        its, operations.c.token > 0, ~operations.c.status.in_(pruning.UNFINISHED)
    )
    at_head = select(operations.c.number).filter_by(operation_id=head[1])
    first = min(tx.execute(each).scalar() or 0 for each in (ended, at_head))
    reach = select(func.min(forks.c.reaches_back_to)).join(operations)
    since = reach.where(forks.c.thread_id == thread, operations.c.number >= first)
    first = min(first, tx.execute(since).scalar() or first)
    names = set(_oldest_unpruned(tx, thread, operations.c.number < first))
    return _prune_some(tx, names - pruning.with_unknown_calls(tx, names))


def _oldest_unpruned(tx: Transaction, thread: str, *which: ColumnElement[bool]) -> Sequence[str]:
    found = select(operations.c.operation_id).filter_by(thread=thread, pruned_at=None).where(*which)
    return listings.in_index_order(tx, found.order_by(operations.c.created_at).limit(_CANDIDATES))


def _prune_some(tx: Transaction, names: Collection[str]) -> bool:
    batch = _lock_prunable(tx, names)
    for operation in batch:
        tx.change(operation, pruned_at=tx.now)
    erasing.erase_records(tx, _mark_unknown_calls(tx, batch))
    return bool(batch)


def _lock_prunable(tx: Transaction, names: Collection[str]) -> list[Locked]:
    """Lock a batch of these operations that have finished, and that nothing else needs."""

    def free(among: Collection[str]) -> set[str]:
        its_tasks = bulk.among(tx, server_tasks.c.operation_id, among)
        at_servers = tx.execute(select(server_tasks.c.operation_id).where(its_tasks)).scalars()
        return set(among) - set(at_servers) - pruning.needed_by_others(tx, among).keys()

    finished = select(operations.c.operation_id).where(
        bulk.among(tx, operations.c.operation_id, free(names)),
        ~operations.c.status.in_(pruning.UNFINISHED),
    )
    oldest = finished.order_by(operations.c.number).limit(pruning.OPERATIONS_PER_BATCH)
    locked = tx.lock(tx.execute(oldest).scalars())
    # A fork locks what it turns back, so one that has begun shows by now.
    still = free([each.operation_id for each in locked if each.status.finished])
    return [each for each in locked if each.operation_id in still and not each.pruned_at]


def _mark_unknown_calls(tx: Transaction, pruned: Sequence[Locked]) -> Sequence[Locked]:
    """Mark the operations with calls of unknown outcome, so that `erasing` keeps those calls."""
    doubted = pruning.with_unknown_calls(tx, [each.operation_id for each in pruned])
    for each in pruned:
        hold = Hold.UNKNOWN_CALLS if each.operation_id in doubted else None
        tx.change(each, pruning_waits_for=hold)
    return pruned


def _family(tx: Transaction, thread: str) -> dict[str, str]:
    """Return the thread's operations and their descendants, each with its `thread_id`."""
    found = select(*operations.c["operation_id", "thread_id", "child_count"])
    level = tx.execute(found.where(operations.c.thread == thread)).all()
    family = {row.operation_id: row.thread_id for row in level}
    if any(row.child_count for row in level) and _has_a_copy(tx, thread, family):
        return family
    while parents := [row.operation_id for row in level if row.child_count]:
        theirs = bulk.among(tx, operations.c.parent, parents), operations.c.thread.is_(None)
        level = tx.execute(found.where(*theirs)).all()
        family |= {row.operation_id: row.thread_id for row in level}
    return family


def _has_a_copy(tx: Transaction, thread: str, its_operations: Collection[str]) -> bool:
    """Whether the thread has been copied.

    A copy must know the children's calls, so the children are then left to ordinary pruning.
    """
    from_it = bulk.among(tx, forks.c.source_id, its_operations), forks.c.thread_id != thread
    return bool(tx.execute(select(exists().where(*from_it))).scalar())
