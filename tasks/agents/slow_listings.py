"""Keeps servers that are slow to list their tools, or never do, from filling a worker's slots.

Jobs wait for a listing while the worker has slots to spare. When it has none, they back off. The
listing continues without them, and its outcome is kept for the first job that comes back.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextvars import Context
from dataclasses import dataclass
from typing import Generic, TypeVar

from holdover.tasks.concurrency.clock import steady_seconds
from holdover.tasks.endings.kinds import BackOff, Halted

T = TypeVar("T")

PATIENCE_SECONDS = 2.0
_LOOK_AGAIN_SECONDS = 0.1
# A job that has backed off may try many other workers before it comes back to this one.
_KEPT_SECONDS = 600


@dataclass
class _Flight(Generic[T]):
    task: asyncio.Task[T]
    # The servers that have yet to answer.
    awaited: set[str]
    began: float
    # Why the listing before it failed, if it did.
    last_failure: BackOff | None
    was_left: bool = False


class SlowListings(Generic[T]):
    """The listings of one agent's tools. Only one event loop may use it."""

    def __init__(self, is_crowded: Callable[[], bool]) -> None:
        self._is_crowded = is_crowded
        self._flights: dict[Hashable, _Flight[T]] = {}

    async def wait_for(self, user: str | None, work: Callable[[set[str]], Awaitable[T]]) -> T:
        """Waits for the user's listing, and raises Halted to back off.

        `work` gets a set, in which it keeps the servers that it is waiting for.
        """
        flight = self._flights.get(user)
        failure = _transient_failure(flight.task) if flight else None
        if flight is None or failure:
            flight = self._flights[user] = self._start(user, work, failure)
        # The wait shrinks with each stuck listing, or a silent server would hold a slot for every
        # user.
        silent = sum(each.was_left and not each.task.done() for each in self._flights.values())
        seconds = 0 if flight.was_left else PATIENCE_SECONDS / (1 + silent)
        await asyncio.wait([flight.task], timeout=seconds)
        while not flight.task.done():
            if self._is_crowded():
                flight.was_left = True
                raise Halted(_back_off(flight))
            await asyncio.wait([flight.task], timeout=_LOOK_AGAIN_SECONDS)
        # A failure is remembered, so that it counts for the jobs that will not wait for the next.
        if not _transient_failure(flight.task):
            self._forget(user, flight)
        return flight.task.result()

    def _start(
        self, user: str | None, work: Callable[[set[str]], Awaitable[T]], failure: BackOff | None
    ) -> _Flight[T]:
        async def run() -> T:
            return await work(flight.awaited)

        def ended(task: asyncio.Task[T]) -> None:
            has_failed = not task.cancelled() and task.exception()
            if has_failed or flight.was_left:
                task.get_loop().call_later(_KEPT_SECONDS, self._forget, user, flight)

        task = asyncio.create_task(run(), context=Context())
        flight = _Flight(task, set(), steady_seconds(), failure)
        task.add_done_callback(ended, context=Context())
        return flight

    def _forget(self, user: str | None, flight: _Flight[T]) -> None:
        if self._flights.get(user) is flight:
            del self._flights[user]


def _transient_failure(task: asyncio.Task[T]) -> BackOff | None:
    error = task.exception() if task.done() and not task.cancelled() else None
    return error.halt if isinstance(error, Halted) and isinstance(error.halt, BackOff) else None


def _back_off(flight: _Flight[T]) -> BackOff:
    """A server that is only slow to start uses up none of `retry_for_seconds`."""
    if flight.last_failure:
        return flight.last_failure
    servers, seconds = ", ".join(map(repr, sorted(flight.awaited))), steady_seconds() - flight.began
    message = f"The MCP server {servers} has not listed its tools in {seconds:.0f} s."
    return BackOff(f"{message} It may still be starting.", has_tried=False)
