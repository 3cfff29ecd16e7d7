"""Work that many attempts want at once, and that should be done once for all of them."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class SingleFlight(Generic[T]):
    def __init__(self, work: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self._work = work
        self._flight: asyncio.Task[T] | None = None

    async def __call__(self) -> T:
        if self._flight is None or self._flight.done():
            # The task serves all attempts, so it gets no attempt's context or cancellation.
            self._flight = asyncio.create_task(self._work(), context=Context())
            self._flight.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._flight)
