"""The event loop for jobs' code. Its timers stand still while that code blocks it.

Otherwise every timeout that came due during the block would fire before the work that it guards
had a chance to finish: those of tools, of model calls, and of the HTTP clients in both.
"""

import asyncio
import math
import selectors
import time
from collections.abc import Callable
from contextvars import Context
from typing import Any

from holdover.tasks.concurrency import django_connections

# What one turn of the loop takes beyond this counts as blocked.
_LONGEST_TURN_SECONDS = 0.25
# Without a limit, a job that blocks again and again would never reach its own timeout.
LONGEST_DELAY_SECONDS = 300


class Loop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        """Closes Django's connections after the work, as these threads outlive the jobs."""
        if executor is None or django_connections.is_shared_thread(executor):
            return super().run_in_executor(executor, django_connections.closing_after, func, *args)
        return super().run_in_executor(executor, func, *args)


class _TimedSelector(selectors.DefaultSelector):
    """A loop runs callbacks from the end of one `select` to the start of the next."""

    def __init__(self) -> None:
        super().__init__()
        self._earlier_seconds = 0.0
        self._turn_began = time.monotonic()

    def blocked_seconds(self) -> float:
        """The total time for which the loop has been blocked so far."""
        overrun = time.monotonic() - self._turn_began - _LONGEST_TURN_SECONDS
        return self._earlier_seconds + max(overrun, 0)

    def select(self, timeout: float | None = None) -> Any:
        self._earlier_seconds, self._turn_began = self.blocked_seconds(), math.inf
        try:
            return super().select(timeout)
        finally:
            self._turn_began = time.monotonic()


class JobLoop(Loop):
    def __init__(self) -> None:
        super().__init__(selector := _TimedSelector())
        self._blocked_seconds = selector.blocked_seconds

    def call_at(  # type: ignore[override]
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        timer = _Timer(self, when, callback, args)
        handle = timer.handle = super().call_at(when, timer, context=context)
        return handle


class _Timer:
    """Goes off when it is due, or puts itself off by the time for which the loop was blocked."""

    __slots__ = ("_args", "_blocked_before", "_callback", "_due", "_loop", "handle")
    handle: asyncio.TimerHandle

    def __init__(
        self, loop: JobLoop, due: float, callback: Callable[..., object], args: tuple[Any, ...]
    ) -> None:
        self._loop, self._due, self._callback, self._args = loop, due, callback, args
        self._blocked_before = loop._blocked_seconds()

    def __call__(self) -> None:
        if self.handle.cancelled():
            return
        blocked = self._loop._blocked_seconds() - self._blocked_before
        when = self._due + min(blocked, LONGEST_DELAY_SECONDS)
        if when > self._loop.time() + 0.001:
            Loop.call_at(self._loop, when, self)
        else:
            del self.handle  # The timer and its handle refer to each other.
            self._callback(*self._args)
