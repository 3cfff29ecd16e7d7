"""The checkpoints that this process has read last, so that a next turn reads only what is new.

A stored checkpoint never changes. The ledger still says which one is wanted, and what it follows.
"""

import threading

from cachetools import TTLCache

from holdover.ledger.state.checkpoints import Stream
from holdover.ledger.state.deltas import Snapshot

_MOST_BYTES = 2**25
# Entries expire so that a deleted thread does not linger in a busy worker's memory.
_KEPT_SECONDS = 600
# A shorter lineage is quick to read again, and is not worth caching.
_SHORTEST_LINEAGE_BYTES = 2**14
_BYTES_PER_PART = 256


def _size_of(snapshot: Snapshot) -> int:
    parts = [snapshot.frame, *snapshot.channels.values(), *snapshot.unseen.values()]
    return sum(_BYTES_PER_PART + len(data) for _, data in parts)


_lock = threading.Lock()
_snapshots = TTLCache[Stream, Snapshot](_MOST_BYTES, _KEPT_SECONDS, getsizeof=_size_of)


def of(stream: Stream) -> Snapshot | None:
    with _lock:
        return _snapshots.get(stream)


def keep(stream: Stream, snapshot: Snapshot) -> None:
    """Cache a snapshot that was read from the ledger.

    Never pass one that is being written, as it may not be committed.
    """
    if snapshot.lineage_bytes >= _SHORTEST_LINEAGE_BYTES and _size_of(snapshot) <= _MOST_BYTES:
        with _lock:
            _snapshots[stream] = snapshot
