"""Measures for how long each job stands still while a healthy worker could have run it. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass

# A longer gap between two looks is time about which nothing is known.
_LONGEST_GAP_SECONDS = 1


@dataclass(frozen=True)
class Sighting:
    """One look at a job that is running or due."""

    # The number of its last event. The soak's nodes take no time, so any progress makes one.
    event: int
    # Whether it is in a call that may still return, or waits for a server that is silent.
    is_excused: bool = False


@dataclass(frozen=True)
class Look:
    at: float
    has_idle_worker: bool
    jobs: Mapping[str, Sighting]


class Standstills:
    def __init__(self) -> None:
        # By operation ID, in seconds.
        self.longest: dict[str, float] = {}
        self._current: dict[str, float] = {}
        self._last: Look | None = None

    def note(self, look: Look) -> None:
        last, self._last = self._last, look
        if last is None:
            return
        counts = last.has_idle_worker and look.has_idle_worker
        gap = min(look.at - last.at, _LONGEST_GAP_SECONDS) if counts else 0
        self._current = {
            name: self._current.get(name, 0) + (0 if now.is_excused else gap)
            for name, now in look.jobs.items()
            if name in last.jobs and last.jobs[name].event == now.event
        }
        for name, seconds in self._current.items():
            self.longest[name] = max(self.longest.get(name, 0), seconds)
