"""Finds a wait again by its span, or by its order if the node has computed another span."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable


class WaitKeys:
    """A key is a place, a digest of the span, and a number, with slashes between."""

    def __init__(self, stored: Iterable[str]) -> None:
        self._lock = threading.Lock()
        self._known = defaultdict[str, list[str]](list)
        # By place and run, the keys that no wait of that run has taken yet, in their order.
        self._free: dict[tuple[str, Hashable], dict[str, None]] = {}
        self._has_drifted: set[tuple[str, Hashable]] = set()
        for key in sorted(stored, key=lambda key: int(key.rpartition("/")[2])):
            self._known[key.rsplit("/", 2)[0]].append(key)

    def take(self, place: str, run: Hashable, span: str, *, has_waited: bool = False) -> str | None:
        """The wait's key, or None if only the key of another span is free.

        The wait that owns that key may still come, so pause, and then ask again with `has_waited`.
        """
        with self._lock:
            known = self._known[place]
            if (free := self._free.get((place, run))) is None:
                free = self._free[place, run] = dict.fromkeys(known)
            key = next((key for key in free if key.startswith(f"{place}/{span}/")), None)
            if key is None and free:
                if not has_waited and (place, run) not in self._has_drifted:
                    return None
                self._has_drifted.add((place, run))
                key = next(iter(free))
            if key is None:
                known.append(key := f"{place}/{span}/{len(known)}")
            free.pop(key, None)
            return key
