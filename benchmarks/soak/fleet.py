"""Keeps the soak's workers at their number, as a supervisor would, and knows who was frozen."""

import itertools
import signal
import time
from dataclasses import dataclass, field

from benchmarks.forks import Fork
from benchmarks.soak.judge import Finding
from benchmarks.stack import Stack

_WORKERS = 3
_CONCURRENCY = 25


@dataclass
class _Member:
    process: Fork
    is_leaving: bool = False
    thaws_at: float | None = None
    # The start and the end of each freeze. A freeze that still lasts has no end.
    freezes: list[tuple[float, float]] = field(default_factory=list)


class Fleet:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._names = (f"worker-{number}" for number in itertools.count(1))
        self._members: dict[str, _Member] = {}
        self.findings: list[Finding] = []

    def tend(self) -> None:
        """Thaw the workers whose time is up, and replace those that have gone."""
        for name, member in list(self._members.items()):
            if member.thaws_at is not None and member.thaws_at <= time.monotonic():
                member.process.send(signal.SIGCONT)
                member.thaws_at = None
                member.freezes[-1] = (member.freezes[-1][0], time.monotonic())
            if (code := member.process.exit_code) is not None:
                del self._members[name]
                # A worker may refuse to start while the database is down.
                if (code or not member.is_leaving) and "worker ready" in member.process.output:
                    self.findings.append(Finding("worker crashed", None, f"{name} exited {code}"))
        while sum(not each.is_leaving for each in self._members.values()) < _WORKERS:
            name = next(self._names)
            self._members[name] = _Member(self._stack.forked_worker(name, _CONCURRENCY))

    def is_working(self, name: str) -> bool:
        member = self._members.get(name)
        return member is not None and not member.is_leaving and member.thaws_at is None

    def kill(self, name: str) -> None:
        self._members.pop(name).process.kill()

    def terminate(self, name: str) -> None:
        self._members[name].is_leaving = True
        self._members[name].process.send(signal.SIGTERM)

    def freeze(self, name: str, seconds: float) -> None:
        member, now = self._members[name], time.monotonic()
        member.freezes.append((now, float("inf")))
        member.thaws_at = now + seconds
        member.process.send(signal.SIGSTOP)

    def awake_seconds(self, since: float) -> float:
        """For how long every living worker, at the least, has been able to run since then."""
        now = time.monotonic()
        frozen = [
            sum(max(0, min(end, now) - max(start, since)) for start, end in list(member.freezes))
            for member in list(self._members.values())
        ]
        return now - since - max(frozen, default=0)
