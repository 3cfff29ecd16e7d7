"""What has happened in the steps that forks have abandoned, as one operation needs to know it."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import select

from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import CHILD_KEY, CallRecord, child_id_for
from holdover.ledger.fleet import restores
from holdover.ledger.fleet.restores import Restore
from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import calls, inputs, operations
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state.branches import Fork, Tree, forks_on
from holdover.records import Status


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
    # Those that this fork has left behind, in the order in which it inherits them.
    calls: Sequence[AbandonedCall] = ()
    # Those that earlier forks on the thread have left behind.
    older_calls: Sequence[AbandonedCall] = ()
    # 0.1.0 has run some of the steps, and it recorded no call of a plain tool.
    is_from_first_release: bool = False
    # A tool with effects may have run there, at a place where no call can be recorded.
    has_unrecorded_calls: bool = False
    # Set if a restore may have erased some of the calls.
    restore: Restore | None = None


def known_to(tx: Transaction, thread_id: str, operation_id: str) -> Abandoned:
    tree = Tree(tx, thread_id)
    fork, live = tree.forks.get(operation_id), tree.live_branch()
    names = {
        node.operation_id
        for nodes in tree.of_operation.values()
        for node in nodes
        if not node.namespace and node.checkpoint_id not in live
    }
    owners = select(
        *operations.c["operation_id", "number", "status"],
        *inputs.c["stream", "has_unrecorded_calls"],
    ).join(inputs)
    rows = tx.execute(
        owners.where(bulk.among(tx, operations.c.operation_id, names - {operation_id}))
    )
    nearest = (fork.forked_from, fork.source_id) if fork else ()
    in_order = sorted(rows, key=lambda row: (row.operation_id not in nearest, -row.number))
    own = {row.operation_id: row for row in in_order if fork and row.number >= fork.reaches_back_to}
    left = _left_behind(tx, [row.operation_id for row in in_order], live, operation_id)
    cut_short = (name for name, row in own.items() if row.status != Status.COMPLETED)
    return Abandoned(
        fork,
        [each for each in left if each.ancestor in own],
        [each for each in left if each.ancestor not in own],
        is_from_first_release=any(row.stream is None for row in own.values()),
        has_unrecorded_calls=any(row.has_unrecorded_calls for row in own.values()),
        restore=next(filter(None, (restores.affecting(tx, name) for name in cut_short)), None),
    )


def _left_behind(
    tx: Transaction, owners: Sequence[str], live: Collection[str], asker: str
) -> list[AbandonedCall]:
    """Each call once, however many forks have inherited it. None that the live branch has had."""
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
            if other is None and call.safety.idempotency_argument == CHILD_KEY:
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
