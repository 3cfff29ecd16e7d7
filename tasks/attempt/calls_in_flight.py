"""The calls that run apart from an attempt's graph, and how long the attempt waits for them."""

import asyncio
import math
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

from holdover.tasks.attempt.running_tool import RunningTool
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.tasks.concurrency.loops import Started, start_on

T = TypeVar("T")

# An async tool that its attempt has left behind has this long to report its result late.
LINGER_SECONDS = 600
_LOOK_AGAIN_SECONDS = 0.05


class CallsInFlight:
    """Always waits for a server's call, which has a timeout. A local tool may have none."""

    def __init__(self, patience_seconds: float) -> None:
        self._patience_seconds = patience_seconds
        self._calls: dict[Started[Any], RunningTool | None] = {}
        self._leave_at = math.inf

    def start(
        self,
        call: Coroutine[Any, Any, T],
        loop: asyncio.AbstractEventLoop,
        tool: RunningTool | None,
    ) -> Started[T]:
        """Runs the call in its own task, so that cancelling the graph cannot lose its result."""
        started = start_on(loop, call)
        self._calls[started] = tool
        started.add_done_callback(self._calls.pop)
        return started

    def hurry(self, *, at_once: bool = False) -> None:
        """Sets a deadline on the wait for local tools."""
        seconds = 0 if at_once else self._patience_seconds
        self._leave_at = min(self._leave_at, steady_seconds() + seconds)

    async def finish(self) -> None:
        patience_ends = steady_seconds() + self._patience_seconds
        while awaited := [
            asyncio.wrap_future(call)
            for call, tool in list(self._calls.items())
            if not call.done() and (tool is None or self._is_worth_waiting(tool, patience_ends))
        ]:
            await asyncio.wait(awaited, timeout=_LOOK_AGAIN_SECONDS)

    def leave(self) -> None:
        """Stops waiting for the local tools that still run. They can record their results late."""
        loop = asyncio.get_running_loop()
        for call, tool in list(self._calls.items()):
            if tool and not call.done():
                tool.is_abandoned = True
                seconds = 0 if tool.open_subgraphs else LINGER_SECONDS
                timer = loop.call_later(seconds, tool.cancel, context=Context())
                asyncio.wrap_future(call).add_done_callback(lambda _, t=timer: t.cancel())  # type: ignore[misc]

    def _is_worth_waiting(self, tool: RunningTool, patience_ends: float) -> bool:
        if tool.is_yet_to_begin:
            return True
        leave_at = min(self._leave_at, patience_ends if tool.is_abandoned else math.inf)
        # A subgraph continues from its checkpoint, and the calls in it are waited for separately.
        return leave_at == math.inf or (not tool.open_subgraphs and steady_seconds() < leave_at)
