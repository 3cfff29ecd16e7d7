"""The stored form of a checkpoint: only what has changed since its parent.

A channel's bytes mostly begin as they did a step before, since messages are appended. So a row
holds how much to keep and what follows. After any other edit, what follows is a list of new bytes
and of stretches to copy from the old ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import ormsgpack

from holdover.ledger.state import matching

Typed = tuple[str, bytes]
# A value's kind, its head, how many bytes are kept after that, and what follows them.
_Change = tuple[str, bytes, int, bytes | list[matching.Part]]
# The kind of a value that only some checkpoints hold, as with a DeltaChannel. It is carried along
# unseen in between, so that the next one is stored as a change too.
OCCASIONAL = "occasional"

# msgpack begins a list or a text with its length, which changes though all that follows stays.
_HEAD_BYTES = 5
# A checkpoint is stored whole once its ancestors are this many times its size, to bound a read.
_LONGEST_LINEAGE = 16
_SHORT_LINEAGE_BYTES = 2**20
# Copying in memory counts towards that too, as a row of a few bytes may move a whole value.
_COPIED_PER_BYTE_READ = 32
_SHORT_TAIL_BYTES = 256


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
    lineage_bytes = earlier_bytes + _cost_of_reading(body, changes)
    return Snapshot(checkpoint_id, base_id, frame, channels, unseen, lineage_bytes), body


def decode(
    checkpoint_id: str, base_id: str, bodies: Sequence[bytes], onto: Snapshot | None = None
) -> Snapshot:
    """Rebuild a checkpoint from its lineage, oldest first, or from the part that follows `onto`."""
    if onto and not bodies:
        return onto
    before = {**onto.unseen, **onto.channels} if onto else {}
    state = {name: (kind, bytearray(data)) for name, (kind, data) in before.items()}
    lineage_bytes = onto.lineage_bytes if onto else 0
    for body in bodies:
        frame, changes, carried = ormsgpack.unpackb(body)
        lineage_bytes += _cost_of_reading(body, changes)
        changes |= dict.fromkeys(carried)
        state = {name: _apply(state.get(name), change) for name, change in changes.items()}
    channels = {name: (kind, bytes(data)) for name, (kind, data) in state.items()}
    unseen = {name: channels.pop(name) for name in carried}
    return Snapshot(checkpoint_id, base_id, tuple(frame), channels, unseen, lineage_bytes)


def channels_in(body: bytes) -> set[str]:
    """The channels that have a value at this checkpoint."""
    return set(ormsgpack.unpackb(body)[1])


def _change(old: Typed | None, new: Typed) -> _Change | None:
    if old == new:
        return None
    before, (kind, data) = old[1] if old else b"", new
    most = min(len(before), len(data)) - _HEAD_BYTES
    kept = matching.run_after(before, _HEAD_BYTES, data, _HEAD_BYTES, most)
    start = _HEAD_BYTES + kept
    is_worth_a_search = most - kept > _SHORT_TAIL_BYTES
    tail = matching.parts_of(before, data, start) if is_worth_a_search else data[start:]
    return kind, data[:_HEAD_BYTES], kept, tail


def _cost_of_reading(body: bytes, changes: Mapping[str, _Change | None]) -> int:
    copied = 0
    for change in changes.values():
        if change and isinstance(change[3], list):
            copied += sum(part[1] for part in change[3] if not isinstance(part, bytes))
    return len(body) + copied // _COPIED_PER_BYTE_READ


def _apply(old: tuple[str, bytearray] | None, change: _Change | None) -> tuple[str, bytearray]:
    kind, data = old or ("", bytearray())
    if change is not None:
        kind, head, kept, tail = change
        if not isinstance(tail, bytes):
            with memoryview(data) as view:
                tail = b"".join(p if isinstance(p, bytes) else view[p[0] :][: p[1]] for p in tail)
        data[_HEAD_BYTES + kept :] = b""
        data[:_HEAD_BYTES] = head
        data += tail
    return kind, data
