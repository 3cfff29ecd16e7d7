"""Rebuilds stored checkpoints, and gives their values and their changes as plain JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import ormsgpack

from holdover.ledger.connection.database import Database
from holdover.ledger.state import checkpoints, deltas
from holdover.ledger.state.checkpoints import CheckpointRow, Stream, WritesRow
from holdover.ledger.state.deltas import Snapshot
from holdover.ledger.state.encoding import as_json

_TRIGGER = "branch:to:"
_SENDS = "__pregel_tasks"
# For the first byte of a msgpack list, this says how many more bytes hold its length.
_LENGTH_BYTES = {**dict.fromkeys(range(0x90, 0xA0), 0), 0xDC: 2, 0xDD: 4}


@dataclass(frozen=True)
class Frame:
    """What a checkpoint says of itself and of the step that begins at it."""

    at: datetime
    takes_input: bool
    nodes: list[str]
    # These channels are stored as writes. Each has the number of steps since its last snapshot.
    delta_channels: dict[str, int]


class States:
    """Decodes a thread's checkpoints. It is fastest when each graph's are read in order."""

    def __init__(self, database: Database, thread_id: str) -> None:
        self._database, self._thread_id = database, thread_id
        self._latest: dict[str, Snapshot] = {}

    def at(self, namespace: str, checkpoint_id: str | None) -> Snapshot | None:
        latest = self._latest.get(namespace)
        if checkpoint_id is None or (latest and latest.checkpoint_id == checkpoint_id):
            return latest if checkpoint_id else None
        stream = Stream(self._thread_id, namespace)
        line = self._database.read(checkpoints.lineage, stream, checkpoint_id)
        bodies = [row.body for row in line]
        return deltas.decode(checkpoint_id, line[-1].base_id, bodies) if line else None

    def before_and_at(self, namespace: str, row: CheckpointRow) -> tuple[Snapshot | None, Snapshot]:
        parent = self.at(namespace, row.parent_id)
        self._latest[namespace] = deltas.decode(row.checkpoint_id, row.base_id, [row.body], parent)
        return parent, self._latest[namespace]


def frame_of(snapshot: Snapshot) -> Frame:
    checkpoint, metadata = as_json(snapshot.frame[1])
    nodes = [name.removeprefix(_TRIGGER) for name in snapshot.channels if name.startswith(_TRIGGER)]
    if sends := snapshot.channels.get(_SENDS):
        nodes += [each["node"] for each in as_json(sends[1]) if isinstance(each, dict)]
    return Frame(
        datetime.fromisoformat(checkpoint["ts"]),
        metadata.get("source") == "input",
        list(dict.fromkeys(nodes)),
        {
            name: steps
            for name, (_, steps) in (metadata.get("counters_since_delta_snapshot") or {}).items()
        },
    )


def is_internal(channel: str) -> bool:
    return channel.startswith(("__", "branch:", "join:")) or channel == "jump_to"


def changes(before: Snapshot | None, after: Snapshot) -> Iterator[tuple[str, Any]]:
    """Yields each changed channel's new value, or only the new items of a list that has grown."""
    for name, (kind, data) in after.channels.items():
        old = before.channels.get(name) if before else None
        if kind != deltas.OCCASIONAL and old != (kind, data):
            yield name, as_json(_added(old[1], data) if old else data)


def writes_in(rows: Iterable[WritesRow]) -> Iterator[tuple[str, Any]]:
    for row in rows:
        for channel, _, data in ormsgpack.unpackb(row.body):
            yield channel, as_json(data)


def _added(old: bytes, new: bytes) -> bytes:
    """Returns the items that were appended to a msgpack list, or else all of `new`.

    It compares bytes, because decoding would make each step cost as much as the whole conversation.
    """
    if old[0] not in _LENGTH_BYTES or new[0] not in _LENGTH_BYTES:
        return new
    (old_count, old_start), (new_count, new_start) = _list_head(old), _list_head(new)
    if not new.startswith(memoryview(old)[old_start:], new_start):
        return new
    return b"\xdd" + (new_count - old_count).to_bytes(4) + new[new_start + len(old) - old_start :]


def _list_head(data: bytes) -> tuple[int, int]:
    """How many items there are, and where the first begins."""
    size = _LENGTH_BYTES[data[0]]
    return int.from_bytes(data[1 : 1 + size]) if size else data[0] & 0x0F, 1 + size
