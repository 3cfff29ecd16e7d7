"""Chooses the finished operations whose content may go. `erasing` deletes it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, exists, func, select, text, tuple_

from holdover.ledger import outbox
from holdover.ledger.calls import recorded
from holdover.ledger.hold import Hold
from holdover.ledger.retention import api_threads, erasing, holds
from holdover.ledger.sql import bulk, listings
from holdover.ledger.sql.tables import PRUNABLE_SQL, forks, operations, threads
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state import checkpoints
from holdover.records import Status

OPERATIONS_PER_BATCH = 50
UNFINISHED = [status for status in Status if not status.finished]

# An operation's last change, and its number.
Position = tuple[datetime, int]

_WAITS_FOR = operations.c.pruning_waits_for
_THE_PARENT = operations.alias("the_parent")
# A family is pruned from the top down, as a parent's retry or fork needs its children's calls.
_HAS_A_PARENT = exists().where(
    _THE_PARENT.c.operation_id == operations.c.parent, _THE_PARENT.c.pruned_at.is_(None)
)
_THE_FORK = operations.alias("the_fork")


def _a_fork_needs_it(changed_before: datetime | None) -> ColumnElement[bool]:
    """Return SQL for whether a fork still needs an operation's calls.

    So does a recent fork that never ran, such as an edit, as it hands those calls to the next run.
    """
    is_at_work: ColumnElement[bool] = _THE_FORK.c.status.in_(UNFINISHED)
    if changed_before is not None:
        is_at_work |= (_THE_FORK.c.token == 0) & (_THE_FORK.c.updated_at >= changed_before)
    return exists().where(
        forks.c.thread_id == operations.c.thread_id,
        forks.c.reaches_back_to <= operations.c.number,
        _THE_FORK.c.operation_id == forks.c.operation_id,
        is_at_work,
    )


@dataclass(frozen=True)
class Rules:
    changed_before: datetime
    scheduled_threads: Collection[str]
    with_unknown_calls: bool


@dataclass(frozen=True)
class Batch:
    pruned: int
    marked: int
    last: Position


def ago(tx: Transaction, span: timedelta) -> datetime:
    return tx.now - span


def reconsider(tx: Transaction, rules: Rules) -> int:
    """Clear a batch of the marks that no longer apply under these rules, and return how many."""
    thread = operations.c.thread
    is_unused = thread.not_in(rules.scheduled_threads) & ~api_threads.has_a_cron(thread)
    cleared = holds.clear(tx, Hold.SCHEDULE, is_unused)
    cleared += holds.clear(tx, Hold.PARENT, ~_HAS_A_PARENT)
    cleared += holds.clear(tx, Hold.FORK, ~_a_fork_needs_it(rules.changed_before))
    if rules.with_unknown_calls:
        is_old = operations.c.updated_at < rules.changed_before
        doubted = holds.clear(tx, Hold.UNKNOWN_CALLS, is_old)
        # A deleted thread's operations have nothing left but their calls of unknown outcome.
        erasing.erase_calls(tx, [each for each in doubted if each.pruned_at])
        cleared += doubted
    return len(cleared)


def prune_next(tx: Transaction, rules: Rules, after: Position | None) -> Batch | None:
    """Prune or mark a batch of the oldest operations, skipping locked operations and threads."""
    if not (names := _lock_oldest(tx, rules, after)):
        return None
    batch = tx.lock(names)
    last = select(*operations.c["updated_at", "number"]).filter_by(operation_id=names[-1])
    changed_at, number = tx.execute(last).one()
    ours = _lock_threads(tx, {each.thread for each in batch if each.thread is not None})
    waits = needed_by_others(tx, names, rules.changed_before)
    if not rules.with_unknown_calls:
        waits |= dict.fromkeys(with_unknown_calls(tx, names), Hold.UNKNOWN_CALLS)
    pruned, marked = [], 0
    for operation in batch:
        if operation.thread is not None and operation.thread not in ours:
            continue
        if hold := waits.get(operation.operation_id) or _prune(tx, operation, rules):
            tx.change(operation, pruning_waits_for=hold)
            marked += 1
        else:
            pruned.append(operation)
    erasing.erase_records(tx, pruned)
    return Batch(len(pruned), marked, (changed_at, number))


def needed_by_others(
    tx: Transaction, names: Collection[str], changed_before: datetime | None = None
) -> dict[str, Hold]:
    waits = dict.fromkeys(outbox.lock_undelivered(tx, names), Hold.WEBHOOK)
    these = select(operations.c.operation_id).where(
        bulk.among(tx, operations.c.operation_id, names)
    )
    reasons = {Hold.FORK: _a_fork_needs_it(changed_before), Hold.PARENT: _HAS_A_PARENT}
    for reason, applies in reasons.items():
        waits |= dict.fromkeys(tx.execute(these.where(applies)).scalars(), reason)
    return waits


def with_unknown_calls(tx: Transaction, names: Collection[str]) -> set[str]:
    """Return the operations that have sent a call with effects, and do not know its outcome."""
    unknown = recorded.unknown_of(tx, names)
    return {row.operation_id for row in unknown if not row.safety["read_only"]}


def count_old(tx: Transaction, rules: Rules) -> int:
    """The finished operations that are old enough, whether or not something holds them."""
    old = select(func.count()).where(operations.c.updated_at < rules.changed_before)
    marked = old.where(_WAITS_FOR.is_not(None), operations.c.pruned_at.is_(None))
    return sum(tx.execute(each).scalar_one() for each in (old.where(text(PRUNABLE_SQL)), marked))


def count_waiting(tx: Transaction, rules: Rules) -> dict[Hold, int]:
    waiting = select(_WAITS_FOR, func.count()).where(
        _WAITS_FOR.is_not(None),
        operations.c.pruned_at.is_(None),
        operations.c.updated_at < rules.changed_before,
    )
    return {Hold(hold): count for hold, count in tx.execute(waiting.group_by(_WAITS_FOR))}


def _prune(tx: Transaction, operation: Locked, rules: Rules) -> Hold | None:
    """Mark an operation as pruned, or return why its thread needs it.

    A conversation's checkpoints build on each other, so they go with its last unpruned operation.
    """
    if (thread := operation.thread) is None:
        tx.change(operation, pruned_at=tx.now, pruning_waits_for=Hold.CHECKPOINTS)
        return None
    # Pruning this operation can end the reason for which another on its thread was held.
    for hold in (Hold.THREAD, Hold.SCHEDULE):
        holds.clear(tx, hold, operations.c.thread == thread)
    if _count_unpruned(tx, thread, most=2) > 1:
        last = checkpoints.last_of_thread(tx, operation.thread_id)
        if last and last[1] == operation.operation_id:  # Its successor reads its calls.
            return Hold.THREAD
        tx.change(operation, pruned_at=tx.now)
    elif thread in rules.scheduled_threads or _has_a_cron(tx, thread):
        return Hold.SCHEDULE
    else:
        tx.change(operation, pruned_at=tx.now, pruning_waits_for=Hold.CHECKPOINTS)
        api_threads.close(tx, thread)
    return None


def _has_a_cron(tx: Transaction, thread: str) -> bool:
    return bool(tx.execute(select(api_threads.has_a_cron(thread))).scalar())


def _lock_oldest(tx: Transaction, rules: Rules, after: Position | None) -> list[str]:
    order = operations.c["updated_at", "number"]
    old = select(operations.c.operation_id).where(
        text(PRUNABLE_SQL), operations.c.updated_at < rules.changed_before
    )
    if after is not None:
        old = old.where(tuple_(*order) > after)
    page = old.order_by(*order).limit(OPERATIONS_PER_BATCH)
    return list(listings.in_index_order(tx, page.with_for_update(key_share=True, skip_locked=True)))


def _lock_threads(tx: Transaction, names: Collection[str]) -> set[str]:
    """Lock the free threads.

    A submit takes the same lock, so no thread gets a job as it is pruned.
    """
    wanted = select(threads.c.thread).where(bulk.among(tx, threads.c.thread, names))
    return set(tx.execute(wanted.with_for_update(key_share=True, skip_locked=True)).scalars())


def _count_unpruned(tx: Transaction, thread: str, most: int) -> int:
    unpruned = select(operations.c.operation_id).filter_by(thread=thread, pruned_at=None)
    return len(listings.in_index_order(tx, unpruned.order_by(operations.c.created_at).limit(most)))
