"""The stored form of a checkpoint: only what has changed since its parent.

A channel's bytes mostly begin as they did a step before, since messages are appended. So a row
holds how much to keep and what follows, and a thread's storage grows in line with its length.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import ormsgpack

Typed = tuple[str, bytes]
# The kind of a value that only some checkpoints hold, as with a DeltaChannel. It is carried along
# unseen in between, so that the next one is stored as a change too.
OCCASIONAL = "occasional"

# msgpack begins a list or a text with its length, which changes though all that follows stays.
_HEAD_BYTES = 5
# A checkpoint is stored whole once its ancestors are this many times its size, to bound a read.
_LONGEST_LINEAGE = 16
_SHORT_LINEAGE_BYTES = 2**20


@dataclass(frozen=True)
class Snapshot:
    """A checkpoint's serialized parts. `lineage_bytes` is what must be read to rebuild it."""

    checkpoint_id: str
    base_id: str
    frame: Typed
    channels: Mapping[str, Typed]
    unseen: Mapping[str, Typed]
    lineage_bytes: int


def encode(
    checkpoint_id: str, frame: Typed, channels: Mapping[str, Typed], parent: Snapshot | None
) -> tuple[Snapshot, bytes]:
    before = {**parent.unseen, **parent.channels} if parent else {}
    unseen = {n: old for n, old in before.items() if old[0] == OCCASIONAL and n not in channels}
    whole_bytes = sum(len(data) for _, data in [*channels.values(), *unseen.values()])
    if parent and parent.lineage_bytes > max(_SHORT_LINEAGE_BYTES, _LONGEST_LINEAGE * whole_bytes):
        parent, before, unseen = None, {}, {}
    changes = {name: _change(before.get(name), value) for name, value in channels.items()}
    body = ormsgpack.packb([frame, changes, list(unseen)])
    base_id, earlier_bytes = (
        (parent.base_id, parent.lineage_bytes) if parent else (checkpoint_id, 0)
    )
    lineage_bytes = earlier_bytes + len(body)
    return Snapshot(checkpoint_id, base_id, frame, channels, unseen, lineage_bytes), body


def decode(
    checkpoint_id: str, base_id: str, bodies: Sequence[bytes], onto: Snapshot | None = None
) -> Snapshot:
    """Rebuild a checkpoint from its lineage, oldest first, or from the part that follows `onto`."""
    before = {**onto.unseen, **onto.channels} if onto else {}
    state = {name: (kind, bytearray(data)) for name, (kind, data) in before.items()}
    for body in bodies:
        frame, changes, carried = ormsgpack.unpackb(body)
        changes |= dict.fromkeys(carried)
        state = {name: _apply(state.get(name), change) for name, change in changes.items()}
    channels = {name: (kind, bytes(data)) for name, (kind, data) in state.items()}
    unseen = {name: channels.pop(name) for name in carried}
    return Snapshot(checkpoint_id, base_id, tuple(frame), channels, unseen, sum(map(len, bodies)))


def channels_in(body: bytes) -> set[str]:
    """The channels that have a value at this checkpoint."""
    return set(ormsgpack.unpackb(body)[1])


def _change(old: Typed | None, new: Typed) -> tuple[str, bytes, int, bytes] | None:
    if old == new:
        return None
    kind, data = new
    kept = _shared_length(old[1][_HEAD_BYTES:], data) if old else 0
    return kind, data[:_HEAD_BYTES], kept, data[_HEAD_BYTES + kept :]


def _shared_length(old: bytes, new: bytes) -> int:
    if new.startswith(old, _HEAD_BYTES):
        return len(old)
    view = memoryview(old)
    return bisect_left(
        range(len(old)), True, key=lambda at: not new.startswith(view[: at + 1], _HEAD_BYTES)
    )


def _apply(
    old: tuple[str, bytearray] | None, change: tuple[str, bytes, int, bytes] | None
) -> tuple[str, bytearray]:
    kind, data = old or ("", bytearray())
    if change is not None:
        kind, head, kept, tail = change
        data[_HEAD_BYTES + kept :] = b""
        data[:_HEAD_BYTES] = head
        data += tail
    return kind, data
