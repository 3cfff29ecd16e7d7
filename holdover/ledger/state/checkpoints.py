"""Stores a graph's checkpoints, behind the lease's fence. What the bytes mean is the saver's."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

import ormsgpack
from sqlalchemy import ColumnElement, Row, Table, and_, bindparam, select

from holdover.input_checks import check_state
from holdover.ledger import lifecycle
from holdover.ledger.sql import tables
from holdover.ledger.sql.flushing import OnConflict
from holdover.ledger.sql.tables import checkpoints, task_writes
from holdover.ledger.sql.transaction import Lease, Transaction
from holdover.ledger.state import pieces
from holdover.ledger.state.deltas import Snapshot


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


_Row = TypeVar("_Row", CheckpointRow, WritesRow)

# The kind of an entry in a row of writes that is a list of writes to one channel.
SEVERAL = "several"
# In place of a checkpoint's ID, for the row which says that a subgraph has finished.
_THE_END = "end"
# A row with this base ID has no content. Its graph continues from its parent, if it has one.
POINTER = ""
# LangGraph's ID for the writes of a `Command` that a graph is invoked with.
NO_TASK = "00000000-0000-0000-0000-000000000000"
_ROWS_PER_STATEMENT = 500
_ROW = select(*(checkpoints.c[name] for name in CheckpointRow.__dataclass_fields__))
_WRITES = select(*(task_writes.c[name] for name in WritesRow.__dataclass_fields__))


def _in_stream(table: Table) -> ColumnElement[bool]:
    """Return a condition whose parameters are the fields of a `Stream`."""
    return and_(*(table.c[name] == bindparam(name) for name in Stream.__dataclass_fields__))


_HAS_THE_ID = checkpoints.c.checkpoint_id == bindparam("id")
_LATEST = (
    select(*checkpoints.c["number", "checkpoint_id", "parent_id", "base_id", "operation_id"])
    .where(_in_stream(checkpoints))
    .order_by(checkpoints.c.number.desc())
    .limit(1)
)
_BY_ID = _LATEST.where(_HAS_THE_ID)
_ITS_NUMBER = select(checkpoints.c.number).where(_in_stream(checkpoints), _HAS_THE_ID)
_SPAN = _ROW.where(
    _in_stream(checkpoints),
    checkpoints.c.number.between(_ITS_NUMBER.scalar_subquery().correlate(None), bindparam("last")),
).order_by(checkpoints.c.number)
_WRITES_AT = _WRITES.where(
    _in_stream(task_writes), task_writes.c.checkpoint_id.in_(bindparam("ids", expanding=True))
)


def put(tx: Transaction, lease: Lease, stream: Stream, row: CheckpointRow) -> None:
    lifecycle.note_progress(tx, tx.fence(lease))
    insert(tx, stream, row, on_conflict="ignore")


def put_writes(tx: Transaction, lease: Lease, stream: Stream, row: WritesRow) -> None:
    tx.fence(lease)
    insert_writes(tx, stream, row)


def insert(
    tx: Transaction, stream: Stream, row: CheckpointRow, on_conflict: OnConflict = "fail"
) -> None:
    """Add a checkpoint.

    Rows are numbered in the order of these calls only if they have the same `on_conflict`.
    """
    check_state("graph's state", row.body)
    tx.insert(checkpoints, on_conflict=on_conflict, **_columns(tx, stream, row))


def insert_writes(
    tx: Transaction, stream: Stream, row: WritesRow, what: str = "output of a node"
) -> None:
    check_state(what, row.body)
    tx.insert(task_writes, on_conflict="replace", **_columns(tx, stream, row))


def _columns(tx: Transaction, stream: Stream, row: CheckpointRow | WritesRow) -> dict[str, Any]:
    return vars(stream) | vars(row) | {"body": pieces.store(tx, stream.thread_id, row.body)}


def _whole(tx: Transaction, thread_id: str, rows: Iterable[_Row]) -> list[_Row]:
    """Return the rows with their bodies put together from their pieces."""
    stored = list(rows)
    bodies = pieces.load(tx, thread_id, [row.body for row in stored])
    return [
        row if body is row.body else replace(row, body=body)
        for row, body in zip(stored, bodies, strict=True)
    ]


def add_command(tx: Transaction, thread_id: str, checkpoint_id: str, writes: Sequence[Any]) -> None:
    """Store a command's writes, which LangGraph applies whenever it continues from there."""
    if not writes:
        return
    root = Stream(thread_id, "")
    stored = writes_of(tx, root, [checkpoint_id])[checkpoint_id]
    earlier = [ormsgpack.unpackb(row.body) for row in stored if row.task_id == NO_TASK]
    body = ormsgpack.packb([*chain(*earlier), *writes])
    insert_writes(tx, root, WritesRow(checkpoint_id, NO_TASK, "", body), "update of the state")


def note_finished(tx: Transaction, lease: Lease, stream: Stream) -> None:
    put_writes(tx, lease, stream, WritesRow(_THE_END, "", "", b""))


def point_to(tx: Transaction, stream: Stream, checkpoint_id: str | None, operation_id: str) -> None:
    """Make an earlier checkpoint the latest one. With None, the graph has no state."""
    row = CheckpointRow(str(uuid.uuid4()), checkpoint_id, POINTER, operation_id, b"")
    tx.insert(checkpoints, **vars(stream), **vars(row))


def copy(
    tx: Transaction, stream: Stream, checkpoint_id: str, copy_id: str, operation_id: str
) -> None:
    """Copy a checkpoint with its parent, but without the tasks or writes that followed it."""
    original = _ROW.where(_in_stream(checkpoints), _HAS_THE_ID)
    row = CheckpointRow(*tx.execute(original, vars(stream) | {"id": checkpoint_id}).one())
    base_id = copy_id if row.base_id == checkpoint_id else row.base_id
    row = CheckpointRow(copy_id, row.parent_id, base_id, operation_id, row.body)
    tx.insert(checkpoints, **vars(stream), **vars(row))


def delete_thread(tx: Transaction, lease: Lease, thread_id: str) -> None:
    tx.fence(lease)
    for table in (checkpoints, task_writes, tables.pieces):
        tx.execute(table.delete().where(table.c.thread_id == thread_id))


def last_of_thread(tx: Transaction, thread_id: str) -> tuple[str, str] | None:
    """The root graph's latest checkpoint, and the operation that stored it."""
    last = _find(tx, Stream(thread_id, ""), None)
    return (last.checkpoint_id, last.operation_id) if last else None


def subgraphs_of(tx: Transaction, thread_id: str, operation_id: str) -> dict[str, bool]:
    """Return each subgraph namespace in which an operation has run, and whether it finished."""
    finished = select(task_writes.c.task_id).where(
        task_writes.c.thread_id == thread_id,
        task_writes.c.namespace == checkpoints.c.namespace,
        task_writes.c.checkpoint_id == _THE_END,
    )
    found = select(checkpoints.c.namespace, finished.exists()).where(
        checkpoints.c.thread_id == thread_id,
        checkpoints.c.namespace > "",
        checkpoints.c.base_id != POINTER,
        checkpoints.c.operation_id == operation_id,
    )
    return {row[0]: row[1] for row in tx.execute(found.distinct())}


def lineage(
    tx: Transaction, stream: Stream, checkpoint_id: str | None, known: Snapshot | None = None
) -> list[CheckpointRow]:
    """The rows from which a checkpoint is rebuilt, oldest first. With no ID, the latest one's.

    If `known` is among them, they begin with its row.
    """
    last = _find(tx, stream, checkpoint_id)
    if last is None:
        return []
    line = None
    if known and known.base_id == last.base_id:
        line = _line_from(tx, stream, known.checkpoint_id, last.number)
    line = line or _line_from(tx, stream, last.base_id, last.number)
    if line is None:
        raise pieces.state_is_gone(stream.thread_id)
    return _whole(tx, stream.thread_id, line)


def _line_from(
    tx: Transaction, stream: Stream, first_id: str, last_number: int
) -> list[CheckpointRow] | None:
    """Return the rows from the first to the last, or None if the first is not an ancestor."""
    found = tx.execute(_SPAN, vars(stream) | {"id": first_id, "last": last_number})
    line: list[CheckpointRow] = []
    for row in reversed([CheckpointRow(*row) for row in found]):
        if not line or row.checkpoint_id == line[-1].parent_id:
            line.append(row)
    return line[::-1] if line and line[-1].checkpoint_id == first_id else None


def writes_of(
    tx: Transaction, stream: Stream, checkpoint_ids: Sequence[str]
) -> dict[str, list[WritesRow]]:
    """The tasks' writes at each checkpoint, in the order in which the graph applies them."""
    found = tx.execute(_WRITES_AT, vars(stream) | {"ids": list(checkpoint_ids)})
    rows = _whole(tx, stream.thread_id, (WritesRow(*row) for row in found))
    writes = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.task_path, row.task_id)):
        writes[row.checkpoint_id].append(row)
    return writes


def with_writes(
    tx: Transaction, thread_id: str, numbers: Sequence[int]
) -> tuple[dict[int, CheckpointRow], dict[str, list[WritesRow]]]:
    """These rows by their numbers, and the tasks' writes by the IDs of their checkpoints."""
    rows, writes = dict[int, CheckpointRow](), defaultdict(list)
    for start in range(0, len(numbers), _ROWS_PER_STATEMENT):
        chosen = checkpoints.c.number.in_(numbers[start : start + _ROWS_PER_STATEMENT])
        found = tx.execute(_ROW.add_columns(checkpoints.c.number).where(chosen))
        stored = {number: CheckpointRow(*row) for *row, number in found}
        rows.update(zip(stored, _whole(tx, thread_id, stored.values()), strict=True))
        same = (
            task_writes.c[name] == checkpoints.c[name] for name in ("namespace", "checkpoint_id")
        )
        theirs = _WRITES.where(chosen, task_writes.c.thread_id == thread_id, *same)
        found = tx.execute(theirs.order_by(task_writes.c.task_path, task_writes.c.task_id))
        for write in _whole(tx, thread_id, (WritesRow(*row) for row in found)):
            writes[write.checkpoint_id].append(write)
    return rows, writes


def newest_first(
    tx: Transaction, thread_id: str, namespace: str | None
) -> list[tuple[Stream, str]]:
    """The IDs of a thread's checkpoints, in one namespace or in all."""
    found = select(checkpoints.c.namespace, checkpoints.c.checkpoint_id).where(
        checkpoints.c.thread_id == thread_id, checkpoints.c.base_id != POINTER
    )
    if namespace is not None:
        found = found.where(checkpoints.c.namespace == namespace)
    rows = tx.execute(found.order_by(checkpoints.c.number.desc()))
    return [(Stream(thread_id, row.namespace), row.checkpoint_id) for row in rows]


def _find(
    tx: Transaction, stream: Stream, checkpoint_id: str | None
) -> Row[*tuple[Any, ...]] | None:
    """A checkpoint's row, without its body. With no ID, the latest one's."""
    wanted = _LATEST if checkpoint_id is None else _BY_ID
    row = tx.execute(wanted, vars(stream) | {"id": checkpoint_id}).first()
    if row and row.base_id == POINTER:
        return _find(tx, stream, row.parent_id) if row.parent_id else None
    return row
