"""Makes a new operation from a step of an old one, whose later steps are abandoned.

A fork's checkpoints are filed with the old operation's, and only the newest branch may run. So
whatever has happened in abandoned steps is on record by the time that the fork makes a call.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import select

from holdover.digest import digest
from holdover.errors import Conflict, InvalidInput
from holdover.labels import from_texts
from holdover.ledger import lifecycle, run_ends
from holdover.ledger.requests import backlog, signals, submissions
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.ledger.requests.submissions import Submission, Timing
from holdover.ledger.sql.tables import forks, inputs, labels, operations
from holdover.ledger.sql.transaction import Locked, Transaction, no_such_operation
from holdover.ledger.state import branches, checkpoints
from holdover.ledger.state.branches import Fork, Node, Tree
from holdover.ledger.state.checkpoints import Stream
from holdover.records import OPERATOR, EventKind, Status


@dataclass(frozen=True)
class Forking:
    """A request for a fork. A field that is None is taken from the old operation."""

    old_id: str
    new_id: str
    step: int = 0
    input: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    fresh_reads: bool = False
    stream: bool | None = None
    traceparent: str | None = None


def fork(
    tx: Transaction,
    wanted: Forking,
    user: str | None,
    by: str | None = None,
    limit: BacklogLimit | None = None,
) -> None:
    """Fork an operation. The same fork again, under the same ID, changes nothing."""
    old, first_number = _lock_old(tx, wanted.old_id, user)
    # Operations are locked before their thread, as a worker does, to avoid a deadlock.
    lock_from(tx, old, first_number)
    if old.thread is not None:
        lifecycle.lock_thread(tx, old.thread)
    # Only under the thread's lock is the list complete, and safe from new checkpoints.
    affected = lock_from(tx, old, first_number)
    fingerprint = digest(
        "fork", wanted.old_id, wanted.step, wanted.input, wanted.context, wanted.fresh_reads
    )
    if submissions.exists(tx, wanted.new_id, old.user, fingerprint):
        return
    refuse_if_pruned(old, affected, "forked")
    tree = Tree(tx, old.thread_id)
    source = tx.operation(tree.owner_of(old.operation_id, wanted.step))
    start = _start_of(tree, source, wanted.step)
    earlier = tree.forks.get(source.operation_id)
    took_input = wanted.step == 0 or bool(
        earlier and earlier.step == wanted.step and earlier.takes_input
    )
    made = Fork(
        operation_id=wanted.new_id,
        thread_id=old.thread_id,
        forked_from=old.operation_id,
        source_id=source.operation_id,
        step=wanted.step,
        reaches_back_to=first_number,
        checkpoint_id=start.checkpoint_id if start and wanted.step else None,
        copy_id=str(uuid.uuid4()) if wanted.step else None,
        takes_input=took_input or wanted.input is not None,
        fresh_reads=wanted.fresh_reads,
    )
    if not submissions.submit(
        tx, [replace(_submission(tx, wanted, old, source, fingerprint), by=by or user or OPERATOR)]
    ):
        return
    new = tx.operation(wanted.new_id)
    if old.parent:
        tx.change(new, parent=old.parent, depth=old.depth)
    abandoned = [each for each in affected if each.number >= source.number]
    begin(tx, tree, made, start or _first_after(tree, abandoned[1:]), abandoned, user, by)
    if old.open_runs is not None:
        run_ends.carry_on(tx, new, old.operation_id, new.operation_id)
    backlog.enforce(tx, limit)


def begin(
    tx: Transaction,
    tree: Tree,
    made: Fork,
    to_before: Node | None,
    abandoned: Sequence[Locked],
    user: str | None,
    by: str | None,
) -> None:
    """Turn a submitted operation into a fork, and end the operations that it abandons."""
    old, new = tx.operation(made.forked_from), tx.operation(made.operation_id)
    tx.insert(forks, **vars(made))
    kept = {node.checkpoint_id for node in tree.back_from(to_before and to_before.parent_id)}
    signals.replay(tx, tree.line_of(old.operation_id), kept, new.operation_id)
    _turn_back(tx, tree, made, to_before)
    about = {"step": made.step, "user": user, "by": by}
    tx.record(old, EventKind.FORKED, into=new.operation_id, **about)
    tx.record(new, EventKind.FORKED, source=old.operation_id, **about)
    for each in reversed(abandoned):  # Newest first, so that none becomes due.
        if not each.status.finished:
            data = {"user": user, "by": by, "replaced_by": new.operation_id}
            lifecycle.move(tx, each, Status.CANCELLED, EventKind.CANCELLED, **data)
        else:  # The fork later continues the children that its kept steps have started.
            lifecycle.cancel_descendants(tx, each)


def input_of(tx: Transaction, operation_id: str) -> Any:
    given = tx.execute(select(inputs.c.input).filter_by(operation_id=operation_id)).scalar()
    return {} if given is None else given


def context_of(tx: Transaction, operation_id: str) -> dict[str, Any]:
    return tx.execute(select(inputs.c.context).filter_by(operation_id=operation_id)).scalar() or {}


def replacing(tx: Transaction, numbers: Sequence[int]) -> dict[int, str]:
    """Return the newest fork that has replaced each of these operations, where there is one."""
    the_fork = operations.alias("the_fork")
    found = select(operations.c.number, forks.c.operation_id).where(
        operations.c.number.in_(numbers),
        forks.c.thread_id == operations.c.thread_id,
        the_fork.c.operation_id == forks.c.operation_id,
        forks.c.reaches_back_to <= operations.c.number,
        operations.c.number < the_fork.c.number,
    )
    return {row.number: row.operation_id for row in tx.execute(found.order_by(the_fork.c.number))}


def check_retry(tx: Transaction, operation: Locked) -> None:
    """Refuse a retry that would not know what has happened on another branch."""
    if not (on_thread := branches.forks_on(tx, operation.thread_id)):
        return
    if name := replacing(tx, [operation.number]).get(operation.number):
        raise Conflict(
            f"Operation {operation.operation_id!r} cannot be retried: the fork {name!r} has "
            "taken its place. Retry that, or fork again."
        )
    if own := on_thread.get(operation.operation_id):
        refuse_if_pruned(operation, lock_from(tx, operation, own.reaches_back_to), "retried")


def _lock_old(tx: Transaction, operation_id: str, user: str | None) -> tuple[Locked, int]:
    """Lock the operation to fork, after the first operation that it reaches back to.

    Returns the former, and the number of the latter.
    """
    found = select(operations.c.user, operations.c.number, forks.c.reaches_back_to).outerjoin(forks)
    row = tx.execute(found.where(operations.c.operation_id == operation_id)).first()
    if row is None or user not in (None, row.user):
        raise no_such_operation(operation_id)
    first_number = row.reaches_back_to or row.number
    first = select(operations.c.operation_id).where(operations.c.number == first_number)
    return tx.lock([tx.execute(first).scalar_one(), operation_id])[-1], first_number


def lock_from(tx: Transaction, operation: Locked, first_number: int) -> list[Locked]:
    names = branches.operations_from(tx, operation.thread, operation.thread_id, first_number)
    return tx.lock(names)


def refuse_if_pruned(operation: Locked, affected: list[Locked], done: str) -> None:
    for each in affected:
        if each.pruned_at:
            which = "it" if each is operation else repr(each.operation_id)
            raise Conflict(
                f"Operation {operation.operation_id!r} cannot be {done}: {which} was pruned, so "
                "its calls are forgotten and could be repeated. To run the job anew all the same, "
                "submit it under another ID."
            )


def _start_of(tree: Tree, source: Locked, step: int) -> Node | None:
    """Return the checkpoint at which a step began, or None if the operation has stored none."""
    steps = tree.steps_of(source.operation_id)
    last = max(steps, default=0) - (source.status is Status.COMPLETED)
    if step > max(last, 0):
        raise InvalidInput(
            f"Operation {source.operation_id!r} has no step {step}. Choose one from 0 to "
            f"{max(last, 0)}. `holdover transcript` shows them.",
            {"before": "is past the last step"},
        )
    return steps.get(step)


def _first_after(tree: Tree, later: list[Locked]) -> Node | None:
    names = {each.operation_id for each in later}
    return next((node for node in tree.nodes if node.operation_id in names), None)


def _turn_back(tx: Transaction, tree: Tree, made: Fork, to_before: Node | None) -> None:
    """Put the graph, and each subgraph that keeps state, where it stood before `to_before`."""
    if to_before is None:
        return
    then = tree.heads(to_before.number)
    for namespace, head_id in tree.heads().items():
        # Any other subgraph is filed under the ID of a task, and the fork's tasks get new ones.
        keeps_state = ":" not in namespace
        if keeps_state and then.get(namespace) != head_id and (namespace or not made.copy_id):
            stream = Stream(made.thread_id, namespace)
            checkpoints.point_to(tx, stream, then.get(namespace), made.operation_id)
    if made.copy_id:
        root = Stream(made.thread_id, "")
        checkpoints.copy(tx, root, to_before.checkpoint_id, made.copy_id, made.operation_id)


def _submission(
    tx: Transaction, wanted: Forking, old: Locked, source: Locked, fingerprint: str
) -> Submission:
    given = select(inputs).where(inputs.c.operation_id.in_([old.operation_id, source.operation_id]))
    stored = {row.operation_id: row for row in tx.execute(given)}
    of_old = stored[old.operation_id]
    marks = tx.execute(select(labels.c.label).where(labels.c.number == old.number)).scalars()
    return Submission(
        wanted.new_id,
        old.agent,
        stored[source.operation_id].input if wanted.input is None else wanted.input,
        old.user,
        old.thread,
        ((of_old.context or {}) | (wanted.context or {})) or None,
        timing=Timing(old.start_at, None) if old.start_at and old.start_at > tx.now else None,
        traceparent=wanted.traceparent,
        labels=from_texts(marks),
        stream=bool(of_old.stream if wanted.stream is None else wanted.stream),
        thread_id=old.thread_id,
        own_fingerprint=fingerprint,
        open_runs=None if old.open_runs is None else {},
    )
