"""Turns a tool's reports of progress into a bounded number of events."""

import math

from holdover.ledger.execution import calls
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.concurrency.clock import steady_seconds

MOST_EVENTS = 100
FIRST_PAUSE_SECONDS = 1.0
# Pauses grow, so that the events last for a call of more than a day.
_GROWTH = 1.1
_LONGEST_MESSAGE = 200


class Progress:
    def __init__(self, attempt: Attempt, call_id: str, tool: str) -> None:
        self._attempt = attempt
        self._call_id = call_id
        self._tool = tool
        self._recorded = 0
        self._next_at = -math.inf

    def report(self, done: float, total: float | None, message: str | None) -> None:
        now, services = steady_seconds(), self._attempt.services
        if now < self._next_at or self._recorded >= MOST_EVENTS or not math.isfinite(done):
            return
        self._next_at = now + FIRST_PAUSE_SECONDS * _GROWTH**self._recorded
        self._recorded += 1
        report = {
            "call_id": self._call_id,
            "tool": self._tool,
            "progress": done,
            "total": total if total is not None and math.isfinite(total) else None,
            "message": message and services.config.environment.redact(message)[:_LONGEST_MESSAGE],
        }
        # The write is not awaited, as a slow ledger must not hold up the response.
        services.writer.submit(calls.record_progress, self._attempt.lease, report)
