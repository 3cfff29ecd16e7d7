"""Starts an operation's children, and finds them again."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select

from holdover.digest import digest
from holdover.ledger.calls.records import child_id_for
from holdover.ledger.requests import forking, submissions
from holdover.ledger.requests.forking import Forking
from holdover.ledger.requests.submissions import Submission
from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import calls, forks, operations
from holdover.ledger.sql.transaction import Lease, Locked, Transaction
from holdover.ledger.state.branches import Tree
from holdover.records import EventKind, Status

DEEPEST = 10
MOST_CHILDREN = 10_000


def start(tx: Transaction, lease: Lease, job: Submission) -> str | None:
    """Start a child as the parent's user, or return why that is refused.

    The same ID again starts nothing.
    """
    parent = tx.fence(lease)
    if tx.lock([job.operation_id]):
        return None
    if (parent.depth or 0) >= DEEPEST:
        return (
            f"A family may be {DEEPEST} generations deep. Do agents start each other in a circle?"
        )
    if (parent.child_count or 0) >= MOST_CHILDREN:
        return f"A job may have {MOST_CHILDREN:,} children. Have each of them do more of the work."
    submissions.submit(tx, [replace(job, user=parent.user, by=parent.operation_id)])
    _adopt(tx, parent, tx.operation(job.operation_id))
    return None


def follow(tx: Transaction, lease: Lease, child_ids: Sequence[str]) -> list[str | None]:
    """Return the operation that now stands for each child, or None for an ID that is no child.

    That operation is the child's newest fork. A child of an earlier job on the thread, or of the
    job that this one was forked from, becomes this job's. A child that was cancelled with its
    parent continues. On a copy of a thread, a child of the original stays the original's.
    """
    me = tx.fence(lease)
    child, parent = operations, operations.alias("parent")
    known = select(*child.c["operation_id", "thread_id"]).where(
        bulk.among(tx, child.c.operation_id, child_ids),
        parent.c.operation_id == child.c.parent,
        parent.c.thread_id == me.thread_id,
    )
    thread_ids = {row.operation_id: row.thread_id for row in tx.execute(known)}
    own = set(thread_ids)
    thread_ids |= _of_the_original(tx, me, set(child_ids) - own)
    forked = select(forks.c.thread_id, forks.c.operation_id).join(operations)
    forked = forked.where(bulk.among(tx, forks.c.thread_id, set(thread_ids.values())))
    newest = {
        row.thread_id: row.operation_id for row in tx.execute(forked.order_by(operations.c.number))
    }
    current = {name: newest.get(thread_id, name) for name, thread_id in thread_ids.items()}
    estranged = select(child.c.operation_id).where(
        bulk.among(tx, child.c.operation_id, {current[name] for name in own}),
        (child.c.parent != me.operation_id) | child.c.ended_with_parent,
        child.c.pruned_at.is_(None),
    )
    resumed = {
        each.operation_id: _take_over(tx, me, each)
        for each in tx.lock(tx.execute(estranged).scalars())
    }
    return [
        resumed.get(current[name], current[name]) if name in current else None for name in child_ids
    ]


def _of_the_original(tx: Transaction, me: Locked, child_ids: set[str]) -> dict[str, str]:
    """Return the `thread_id` of each child whose start this thread has copied or inherited."""
    if not child_ids:
        return {}
    origins = select(calls.c.origin_call_id).select_from(calls.join(operations))
    origins = origins.where(
        operations.c.thread == me.thread_id, calls.c.origin_call_id.is_not(None)
    )
    started = child_ids.intersection(map(child_id_for, tx.execute(origins).scalars()))
    found = select(*operations.c["operation_id", "thread_id"]).where(
        bulk.among(tx, operations.c.operation_id, started)
    )
    return {row.operation_id: row.thread_id for row in tx.execute(found)}


def _take_over(tx: Transaction, me: Locked, child: Locked) -> str:
    if child.status is Status.CANCELLED and child.ended_with_parent:
        # The child is forked at its last step, where it inherits the calls that it had made.
        step = max(Tree(tx, child.thread_id).steps_of(child.operation_id), default=0)
        new_id = f"child_{digest(me.operation_id, child.operation_id)}"
        forking.fork(tx, Forking(child.operation_id, new_id, step), me.user, me.operation_id)
        child = tx.operation(new_id)
    _adopt(tx, me, child)
    return child.operation_id


def _adopt(tx: Transaction, parent: Locked, child: Locked) -> None:
    tx.change(child, parent=parent.operation_id, depth=(parent.depth or 0) + 1)
    tx.change(parent, child_count=(parent.child_count or 0) + 1)
    tx.record(parent, EventKind.CHILD_STARTED, child=child.operation_id, agent=child.agent)
