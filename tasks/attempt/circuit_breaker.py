"""Keeps jobs from flooding a model or a server that is down.

Once several jobs have failed on it, one tries at a time. The others back off.
"""

import contextlib
import threading
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from holdover.ledger.execution.attempts import Claim
from holdover.tasks.endings.kinds import BackOff, Halted

# The failures must be of different jobs, so that one job's bad request holds up no other.
JOBS_TO_FAIL = 5
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS = 2, 30
_FORGET_AFTER_SECONDS = 120


@dataclass
class _Rest:
    until: float = 0
    # The operation whose turn it is to try.
    scout: str | None = None


@dataclass
class _Outage:
    message: str = ""
    failed: set[str] = field(default_factory=set)
    users: set[str | None] = field(default_factory=set)
    # Users whose jobs have not failed get separate turns, as the fault may lie with the other
    # users' jobs.
    rest: _Rest = field(default_factory=_Rest)
    newcomers_rest: _Rest = field(default_factory=_Rest)


class CircuitBreaker:
    """Tracks outages by `what`, a key for the model or the server. Any thread may use it."""

    def __init__(self) -> None:
        # The outage whose last failure is the oldest comes first.
        self._outages: dict[Hashable, _Outage] = {}
        self._lock = threading.Lock()

    def check(self, what: Hashable, claim: Claim) -> None:
        """Raises Halted unless the operation may try."""
        with self._lock:
            outage = self._outages.get(what)
            if not outage or len(outage.failed) < JOBS_TO_FAIL:
                return
            rest = outage.rest if claim.user in outage.users else outage.newcomers_rest
            if rest.scout == claim.lease.operation_id:
                return
            if (now := time.monotonic()) < rest.until:
                message = f"Not tried, as other jobs have just failed on it. {outage.message}"
                raise Halted(BackOff(message, rest.until - now, has_tried=False))
            rest.scout, rest.until = claim.lease.operation_id, now + _SHORTEST_REST_SECONDS

    def failed(self, what: Hashable, claim: Claim, message: str, seconds: float = 0) -> None:
        """Counts a failure.

        `seconds` is the Retry-After. Other users will read `message`, so it must quote nothing of
        the job.
        """
        with self._lock:
            now = time.monotonic()
            while self._outages:
                oldest = next(iter(self._outages))
                if now - self._outages[oldest].rest.until < _FORGET_AFTER_SECONDS:
                    break
                del self._outages[oldest]
            self._outages[what] = outage = self._outages.pop(what, None) or _Outage()
            if len(outage.failed) < JOBS_TO_FAIL:
                outage.failed.add(claim.lease.operation_id)
            until = now + min(max(seconds, _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)
            outage.message, outage.rest = message, _Rest(until)
            if claim.user not in outage.users:
                outage.users.add(claim.user)
                outage.newcomers_rest = _Rest(until)

    def answered(self, what: Hashable) -> None:
        with self._lock:
            self._outages.pop(what, None)

    @contextlib.contextmanager
    def trying(self, what: Hashable, claim: Claim, message: str) -> Iterator[None]:
        """Calls `check`, and counts a failure if the block backs off."""
        self.check(what, claim)
        try:
            yield
        except Halted as halted:
            if isinstance(halted.halt, BackOff) and halted.halt.has_tried:
                self.failed(what, claim, message, halted.halt.at_least_seconds)
            raise
