"""What has happened in the steps that forks have abandoned, as one operation needs to know it."""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import func, select

from holdover.labels import as_texts
from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import CallRecord, child_id_for
from holdover.ledger.fleet import restores
from holdover.ledger.fleet.restores import Restore
from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import calls, inputs, labels, operations
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state.branches import Fork, Tree, forks_on
from holdover.records import Status

# The label of an operation that has changed its thread's state, or where its graph goes next.
EDIT = "edit"
_HAS_RUN_TO_ITS_END = (operations.c.status == Status.COMPLETED.value) & (operations.c.token > 0)


@dataclass(frozen=True)
class AbandonedCall:
    operation_id: str
    call: CallRecord
    # The calls of the tools that it was made in, each by the ID under which it was sent.
    within: frozenset[str]
    # The operation on the thread that made it, or that it is a descendant of.
    ancestor: str


@dataclass(frozen=True)
class Abandoned:
    # Set if the operation is itself a fork.
    fork: Fork | None = None
    # The calls that this fork has abandoned, in the order in which it inherits them.
    calls: Sequence[AbandonedCall] = ()
    # The calls that earlier forks on the thread abandoned, or that an edit may lead back to.
    older_calls: Sequence[AbandonedCall] = ()
    # 0.1.0 has run some of the steps, and it recorded no call of a plain tool.
    is_from_first_release: bool = False
    # A tool with effects may have run there, at a place where no call can be recorded.
    has_unrecorded_calls: bool = False
    # Set if a restore may have erased some of the calls.
    restore: Restore | None = None
    # The children that were started in the steps that this fork has kept.
    kept_children: Sequence[str] = ()
    # On a copy of a thread: the original's operation, if it may take or have taken the same
    # step without this one knowing.
    original_in_doubt: str | None = None


def known_to(tx: Transaction, thread_id: str, operation_id: str) -> Abandoned:
    """Return the abandoned calls that an operation must know.

    A child also gets its ancestors', so that it repeats nothing that their forks abandoned or a
    restore erased.
    """
    known = _on_its_thread(tx, thread_id, operation_id)
    above = operations.alias("above")
    parent_of = select(above.c.operation_id, above.c.thread_id).where(
        above.c.operation_id == operations.c.parent
    )
    while parent := tx.execute(parent_of.where(operations.c.operation_id == operation_id)).first():
        operation_id, thread_id = parent
        theirs = _on_its_thread(tx, thread_id, operation_id)
        known = replace(
            known,
            older_calls=[*known.older_calls, *theirs.calls, *theirs.older_calls],
            restore=known.restore or theirs.restore or restores.affecting(tx, operation_id),
        )
    return known


def _on_its_thread(tx: Transaction, thread_id: str, operation_id: str) -> Abandoned:
    if not forks_on(tx, thread_id):
        return Abandoned()
    tree = Tree(tx, thread_id)
    fork, live = tree.forks.get(operation_id), tree.live_branch()
    has_left_steps = {
        node.operation_id
        for nodes in tree.of_operation.values()
        for node in nodes
        if not node.namespace and node.checkpoint_id not in live
    }
    reach = reach_of(tx, tree, thread_id, operation_id) or math.inf
    copies = [each for each in tree.forks.values() if each.copies_a_thread]
    originals = {each.source_id for each in copies if each.reaches_back_to >= reach}
    names = has_left_steps | originals | {each.operation_id for each in copies}
    owners = select(
        *operations.c["operation_id", "number", "status"],
        *inputs.c["stream", "has_unrecorded_calls"],
        _HAS_RUN_TO_ITS_END.label("has_ended"),
    ).join(inputs)
    rows = tx.execute(
        owners.where(bulk.among(tx, operations.c.operation_id, names - {operation_id}))
    )
    nearest = (fork.forked_from, fork.source_id) if fork else ()
    in_order = sorted(rows, key=lambda row: (row.operation_id not in nearest, -row.number))
    own = {r.operation_id: r for r in in_order if r.number >= reach or r.operation_id in originals}
    left = _left_behind(tx, [row.operation_id for row in in_order], live, operation_id)
    left_by = [row for name, row in own.items() if name in has_left_steps]
    cut_short = (row.operation_id for row in left_by if row.status != Status.COMPLETED)
    # Another run may continue an original that has not ended. A pruned one has no row here.
    in_doubt = (name for name in originals if name not in own or not own[name].has_ended)
    goes_on = fork is not None and not fork.takes_input
    kept = _before_an_edit(tx, tree.line_of(operation_id), left) if goes_on else []
    return Abandoned(
        fork,
        [each for each in left if each.ancestor in own],
        [each for each in left if each.ancestor not in own] + kept,
        is_from_first_release=any(row.stream is None for row in left_by),
        has_unrecorded_calls=any(row.has_unrecorded_calls for row in left_by),
        restore=next(filter(None, (restores.affecting(tx, name) for name in cut_short)), None),
        original_in_doubt=next(in_doubt, None) if goes_on else None,
        kept_children=[
            child_id_for(call.sent_as)
            for name in tree.line_of(operation_id)[1:]
            for call in recorded.of_operation(tx, name).values()
            if call.starts_a_child and call.place.checkpoint_id in live
        ],
    )


def reach_of(tx: Transaction, tree: Tree, thread_id: str, operation_id: str) -> int | None:
    """The number of the first operation whose abandoned calls this one has to know, if any.

    In the Agent Server's API, a fork or an edit hands them down until a run reaches its end.
    """
    own = select(operations.c.number).filter_by(operation_id=operation_id).scalar_subquery()
    before = operations.c.thread == thread_id, operations.c.number < own.correlate(None)
    last_ended = select(func.max(operations.c.number)).where(*before, _HAS_RUN_TO_ITS_END)
    found = select(operations.c.operation_id).where(
        *before,
        operations.c.number > func.coalesce(last_ended.scalar_subquery().correlate(None), 0),
        operations.c.open_runs.is_not(None),
    )
    names = {operation_id, *tx.execute(found).scalars()} & tree.forks.keys()
    return min((tree.forks[name].reaches_back_to for name in names), default=None)


def _before_an_edit(
    tx: Transaction, line: Sequence[str], known: Sequence[AbandonedCall]
) -> list[AbandonedCall]:
    """The calls of the steps that a fork has kept, if the graph may have been sent back to them."""
    steering = [text for kind in ("state", "goto") for text in as_texts({EDIT: kind})]
    numbers = select(operations.c.number).where(bulk.among(tx, operations.c.operation_id, line))
    found = select(labels).where(labels.c.label.in_(steering), labels.c.number.in_(numbers))
    if not tx.execute(found.limit(1)).first():
        return []
    names = {each.call.sent_as for each in known}
    made = _left_behind(tx, line[1:], (), line[0])
    return [each for each in made if each.call.sent_as not in names]


def _left_behind(
    tx: Transaction, owners: Sequence[str], live: Collection[str], asker: str
) -> list[AbandonedCall]:
    """Return the calls that these operations and their children sent, off the live branch.

    Each call comes once, however many forks have inherited it.
    """
    found: dict[str, AbandonedCall] = {}
    waiting = deque((owner, owner, frozenset[str]()) for owner in owners)
    while waiting:
        owner, ancestor, around = waiting.popleft()
        records = recorded.of_operation(tx, owner)
        sent = (call for call in records.values() if call.delivered)
        for call in sorted(sent, key=lambda call: call.delivered[0].sent_at):
            within = around | {records[c].sent_as for c in call.place.within if c in records}
            other = found.get(call.sent_as)
            if other is None or _progress(call) > _progress(other.call):
                found[call.sent_as] = AbandonedCall(owner, call, within, ancestor)
            if other is None and call.starts_a_child:
                family = _with_its_forks(tx, child_id_for(call.sent_as))
                waiting += ((name, ancestor, within | {call.sent_as}) for name in family)
    kept: dict[str, bool] = {}
    for column in (calls.c.call_id, calls.c.origin_call_id):
        copies = select(column, calls.c.place, calls.c.result.is_not(None)).where(
            bulk.among(tx, column, found), calls.c.operation_id != asker
        )
        rows = tx.execute(copies)
        kept |= {name: ended for name, place, ended in rows if place["checkpoint_id"] in live}
    # A tool's result stands for the calls inside it.
    return [
        each
        for name, each in found.items()
        if name not in kept and not any(map(kept.get, each.within))
    ]


def _with_its_forks(tx: Transaction, operation_id: str) -> list[str]:
    found = select(operations.c.thread_id).filter_by(operation_id=operation_id)
    thread_id = tx.execute(found).scalar()
    return [operation_id, *forks_on(tx, thread_id)] if thread_id else []


def _progress(call: CallRecord) -> tuple[int, bool]:
    return len(call.rounds), call.result is not None
