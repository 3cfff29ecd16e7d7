"""Stores a graph's checkpoints, behind the lease's fence. What the bytes mean is the saver's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table, select

from holdover.input_checks import check_state
from holdover.ledger import lifecycle
from holdover.ledger.sql.tables import checkpoints, task_writes
from holdover.ledger.sql.transaction import Lease, Transaction


@dataclass(frozen=True)
class Stream:
    """The checkpoints of one graph or subgraph on one thread."""

    thread_id: str
    namespace: str


@dataclass(frozen=True)
class CheckpointRow:
    checkpoint_id: str
    parent_id: str | None
    base_id: str
    operation_id: str
    body: bytes


@dataclass(frozen=True)
class WritesRow:
    checkpoint_id: str
    task_id: str
    task_path: str
    body: bytes


# In place of a checkpoint's ID, for the row which says that a subgraph has finished.
_THE_END = "end"
_ROW = select(*(checkpoints.c[name] for name in CheckpointRow.__dataclass_fields__))
_WRITES = select(*(task_writes.c[name] for name in WritesRow.__dataclass_fields__))


def put(tx: Transaction, lease: Lease, stream: Stream, row: CheckpointRow) -> None:
    check_state("graph's state", row.body)
    lifecycle.note_progress(tx, tx.fence(lease))
    tx.insert(checkpoints, on_conflict="ignore", **vars(stream), **vars(row))


def put_writes(tx: Transaction, lease: Lease, stream: Stream, row: WritesRow) -> None:
    check_state("output of a node", row.body)
    tx.fence(lease)
    tx.insert(task_writes, on_conflict="replace", **vars(stream), **vars(row))


def note_finished(tx: Transaction, lease: Lease, stream: Stream) -> None:
    put_writes(tx, lease, stream, WritesRow(_THE_END, "", "", b""))


def delete_thread(tx: Transaction, lease: Lease, thread_id: str) -> None:
    tx.fence(lease)
    for table in (checkpoints, task_writes):
        tx.execute(table.delete().where(table.c.thread_id == thread_id))


def last_of_thread(tx: Transaction, thread_id: str) -> tuple[str, str] | None:
    """The root graph's latest checkpoint, and the operation that stored it."""
    found = select(checkpoints.c.checkpoint_id, checkpoints.c.operation_id).where(
        _in_stream(checkpoints, Stream(thread_id, ""))
    )
    last = tx.execute(found.order_by(checkpoints.c.number.desc()).limit(1)).first()
    return (last.checkpoint_id, last.operation_id) if last else None


def subgraphs_of(tx: Transaction, thread_id: str, operation_id: str) -> dict[str, bool]:
    """The namespaces below the root's in which an operation has run, and which have finished."""
    finished = select(task_writes.c.task_id).where(
        task_writes.c.thread_id == thread_id,
        task_writes.c.namespace == checkpoints.c.namespace,
        task_writes.c.checkpoint_id == _THE_END,
    )
    found = select(checkpoints.c.namespace, finished.exists()).where(
        checkpoints.c.thread_id == thread_id,
        checkpoints.c.namespace > "",
        checkpoints.c.operation_id == operation_id,
    )
    return {row[0]: row[1] for row in tx.execute(found.distinct())}


def lineage(tx: Transaction, stream: Stream, checkpoint_id: str | None) -> list[CheckpointRow]:
    """The rows from which a checkpoint is rebuilt, oldest first. With no ID, the latest one's."""
    in_stream = _in_stream(checkpoints, stream)
    wanted = select(checkpoints.c.number, checkpoints.c.base_id).where(in_stream)
    if checkpoint_id is not None:
        wanted = wanted.where(checkpoints.c.checkpoint_id == checkpoint_id)
    last = tx.execute(wanted.order_by(checkpoints.c.number.desc()).limit(1)).first()
    if last is None:
        return []
    first = select(checkpoints.c.number).where(
        in_stream, checkpoints.c.checkpoint_id == last.base_id
    )
    span = checkpoints.c.number.between(first.scalar_subquery().correlate(None), last.number)
    found = tx.execute(_ROW.where(in_stream, span).order_by(checkpoints.c.number))
    rows = [CheckpointRow(*row) for row in found]
    by_id = {row.checkpoint_id: row for row in rows}
    line = [rows[-1]]
    while line[-1].checkpoint_id != last.base_id:
        line.append(by_id[str(line[-1].parent_id)])
    return line[::-1]


def writes_of(
    tx: Transaction, stream: Stream, checkpoint_ids: Sequence[str]
) -> dict[str, list[WritesRow]]:
    """The tasks' writes at each checkpoint, in the order in which the graph applies them."""
    found = _WRITES.where(
        _in_stream(task_writes, stream), task_writes.c.checkpoint_id.in_(checkpoint_ids)
    )
    rows = (WritesRow(*row) for row in tx.execute(found))
    writes = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.task_path, row.task_id)):
        writes[row.checkpoint_id].append(row)
    return writes


def newest_first(
    tx: Transaction, thread_id: str, namespace: str | None
) -> list[tuple[Stream, str]]:
    """The IDs of a thread's checkpoints, in one namespace or in all."""
    found = select(checkpoints.c.namespace, checkpoints.c.checkpoint_id).where(
        checkpoints.c.thread_id == thread_id
    )
    if namespace is not None:
        found = found.where(checkpoints.c.namespace == namespace)
    rows = tx.execute(found.order_by(checkpoints.c.number.desc()))
    return [(Stream(thread_id, row.namespace), row.checkpoint_id) for row in rows]


def _in_stream(table: Table, stream: Stream) -> ColumnElement[bool]:
    return (table.c.thread_id == stream.thread_id) & (table.c.namespace == stream.namespace)
