"""Reads the log of the unguarded servers and the local tools: effects, naps, calls under way."""

import os
from collections import defaultdict
from pathlib import Path

from benchmarks.logs import Log
from benchmarks.soak.judge import Effect


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


class PlainLog:
    def __init__(self, path: Path) -> None:
        self._log = Log(path)
        self._effects = defaultdict[str, list[Effect]](list)
        self._running_on = defaultdict[str, list[int]](list)
        self._nap_began_at: dict[str, float] = {}
        self._nap_seconds: dict[str, float] = {}

    def note_death(self, pid: int) -> None:
        # Through the log, so that the death is read after all that the replica wrote.
        self._log.append(event="died", pid=pid)

    def look_up(self, item: str) -> tuple[bool, str | None]:
        """Whether a replica is working on `item`, and the receipt of its effect if it had one."""
        self._catch_up()
        is_running = any(map(_is_alive, self._running_on[item]))
        self._catch_up()  # A worker may have had the effect just before it died.
        found = self._effects[item]
        return is_running, found[0].receipt if found else None

    def effects(self) -> list[Effect]:
        self._catch_up()
        return [effect for found in self._effects.values() for effect in found]

    def nap_seconds(self) -> dict[str, float]:
        """By item: from when its sleep was first reached until it first returned."""
        self._catch_up()
        return self._nap_seconds

    def _catch_up(self) -> None:
        for entry in self._log.news():
            match entry.pop("event"):
                case "began":
                    self._running_on[entry["item"]].append(entry["pid"])
                case "ended":
                    self._running_on[entry["item"]].remove(entry["pid"])
                case "died":
                    for pids in self._running_on.values():
                        pids[:] = [pid for pid in pids if pid != entry["pid"]]
                case "nap":
                    began_at = self._nap_began_at.setdefault(entry["item"], entry["at"])
                    if entry["is_over"]:
                        self._nap_seconds.setdefault(entry["item"], entry["at"] - began_at)
                case "effect":
                    self._effects[entry["item"]].append(Effect(**entry))
