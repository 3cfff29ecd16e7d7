"""All that is stored of what an operation did, for a transcript to be made from."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select

from holdover.errors import NotFound
from holdover.ledger import views
from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import CallRecord
from holdover.ledger.questions.asks import Ask
from holdover.ledger.sql import tables
from holdover.ledger.sql.tables import answers, inputs, operations, questions, replies
from holdover.ledger.sql.transaction import Transaction, no_such_operation
from holdover.ledger.state import branches, checkpoints, leaked_secrets
from holdover.ledger.state.branches import Node, Tree
from holdover.ledger.state.checkpoints import CheckpointRow, WritesRow
from holdover.records import EventKind, Operation, who


@dataclass(frozen=True)
class Part:
    """An operation's own steps, up to the one at which a fork has left it."""

    operation_id: str
    before_step: int | None = None


@dataclass(frozen=True)
class Branch:
    """The steps that have led to an operation or to a thread's present state, oldest first."""

    thread_id: str
    tree: Tree
    parts: Sequence[Part]
    secrets: Mapping[str, str]


@dataclass(frozen=True)
class Asked:
    question_id: str
    ask: Ask
    checkpoint_id: str | None
    status: str
    asked_at: datetime
    answer: dict[str, Any] | None


@dataclass(frozen=True)
class Waited:
    """A wait that has ended. One that took a signal has its data, and the step that took it."""

    kind: str
    name: str | None
    timed_out: bool
    ended_at: datetime
    data: Any = None
    checkpoint_id: str | None = None


@dataclass(frozen=True)
class Stored:
    operation: Operation
    input: dict[str, Any] | None
    # In the order of storing.
    checkpoints: Sequence[tuple[Node, CheckpointRow]]
    writes: Mapping[str, Sequence[WritesRow]]
    calls: Sequence[CallRecord]
    questions: Sequence[Asked]
    kept_replies: Sequence[bytes]
    waits: Sequence[Waited]


def branch_of_operation(tx: Transaction, operation_id: str, user: str | None) -> Branch:
    found = select(operations.c.thread_id, operations.c.user).filter_by(operation_id=operation_id)
    row = tx.execute(found).first()
    if row is None or user not in (None, row.user):
        raise no_such_operation(operation_id)
    return _branch(tx, row.thread_id, [operation_id])


def branch_of_thread(tx: Transaction, thread: str, user: str | None) -> Branch:
    owner = tx.execute(select(tables.threads.c.user).filter_by(thread=thread)).first()
    if owner is None or user not in (None, owner.user):
        raise NotFound(f"There is no thread {thread!r}. See what there is: holdover list")
    return _branch(tx, thread, list(branches.operations_from(tx, thread, thread)))


def _branch(tx: Transaction, thread_id: str, in_order: Sequence[str]) -> Branch:
    """Walk back from the last of these operations.

    A fork follows what its source followed, or part of that.
    """
    tree, before = Tree(tx, thread_id), dict(zip(in_order[1:], in_order, strict=False))
    parts, part = [], Part(in_order[-1]) if in_order else None
    while part:
        name = part.operation_id
        if part.before_step != tree.first_step(name):
            parts.append(part)
        if fork := tree.forks.get(name):
            part = Part(fork.source_id, fork.step)
        else:
            part = Part(before[name]) if name in before else None
    return Branch(thread_id, tree, parts[::-1], leaked_secrets.of_thread(tx, thread_id))


def progress_of(tx: Transaction, operation_id: str) -> tuple[str | None, bool]:
    """Return an operation's latest checkpoint, and whether it streams."""
    found = select(operations.c.thread_id, inputs.c.stream).outerjoin(inputs)
    row = tx.execute(found.where(operations.c.operation_id == operation_id)).one()
    checkpoint_id, owner = checkpoints.last_of_thread(tx, row.thread_id) or (None, None)
    return checkpoint_id if owner == operation_id else None, bool(row.stream)


def stored_of(tx: Transaction, branch: Branch, operation_id: str, user: str | None) -> Stored:
    operation = views.operation(tx, operation_id, user, as_stored=True)
    # A thread's checkpoints outlast the pruning of some of its operations.
    nodes = [] if operation.pruned_at else branch.tree.of_operation[operation_id]
    rows, writes = checkpoints.with_writes(tx, branch.thread_id, [node.number for node in nodes])
    sent = [call for call in recorded.of_operation(tx, operation_id).values() if call.rounds]
    kept = select(replies.c.body).filter_by(operation_id=operation_id).order_by(replies.c.number)
    return Stored(
        operation,
        tx.execute(select(inputs.c.input).filter_by(operation_id=operation_id)).scalar(),
        [(node, rows[node.number]) for node in nodes if node.number in rows],
        writes,
        sorted(sent, key=lambda call: (call.rounds[0].sent_at, len(call.place.within))),
        [] if operation.pruned_at else _asked(tx, operation_id),
        tx.execute(kept).scalars().all(),
        _waited(tx, operation_id),
    )


def _asked(tx: Transaction, operation_id: str) -> list[Asked]:
    found = select(questions, *answers.c["action", "content", "user", "by"]).outerjoin(answers)
    theirs = found.where(questions.c.operation_id == operation_id).order_by(questions.c.number)
    return [
        Asked(
            row.question_id,
            Ask(**row.ask),
            row.checkpoint_id,
            row.status,
            row.asked_at,
            row.action
            and {"action": row.action, "content": row.content, "by": who(row.user, row.by)},
        )
        for row in tx.execute(theirs)
    ]


def _waited(tx: Transaction, operation_id: str) -> list[Waited]:
    events, signals = tables.events, tables.signals
    ends = select(events).filter_by(operation_id=operation_id, kind=EventKind.WAIT_ENDED)
    if not (rows := tx.execute(ends.order_by(events.c.number)).all()):
        return []
    # The signals of one name are taken in their order, each with one of these events.
    taken = defaultdict[str, deque[tuple[Any, str]]](deque)
    theirs = select(signals).filter_by(operation_id=operation_id).order_by(signals.c.number)
    for signal in tx.execute(theirs.where(signals.c.taken_in.is_not(None))):
        taken[signal.name].append((signal.data, signal.taken_in))
    found = []
    for row in rows:
        kind, name, timed_out = row.data["wait"], row.data.get("name"), row.data.get("timed_out")
        has_signal = kind == "signal" and not timed_out and taken[name]
        data, checkpoint_id = taken[name].popleft() if has_signal else (None, None)
        found.append(Waited(kind, name, bool(timed_out), row.at, data, checkpoint_id))
    return found
