"""Caches an object for each user while it is in use, and for a while after."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextvars import Context
from typing import Generic, Protocol, TypeVar

from holdover.telemetry.log import log

MOST_IDLE = 128
IDLE_SECONDS = 120


class Closable(Protocol):
    async def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class PerUser(Generic[T]):
    """The cache. Only one event loop may use it."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, T] = {}
        self._users: Counter[Hashable] = Counter()
        # The object that has been idle the longest comes first.
        self._idle: dict[Hashable, asyncio.TimerHandle] = {}
        self._closing: set[asyncio.Task[None]] = set()

    @contextlib.contextmanager
    def use(self, key: Hashable, make: Callable[[], T]) -> Iterator[T]:
        loop = asyncio.get_running_loop()
        if key not in self._kept:
            self._kept[key] = make()
        if timer := self._idle.pop(key, None):
            timer.cancel()
        self._users[key] += 1
        try:
            yield self._kept[key]
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                # The timer gets an empty context, or it would keep the attempt in memory.
                self._idle[key] = loop.call_later(IDLE_SECONDS, self._drop, key, context=Context())
                if len(self._idle) > MOST_IDLE:
                    self._drop(next(iter(self._idle)))

    async def close(self) -> None:
        await asyncio.gather(*map(_close, self._kept.values()), *self._closing)

    def _drop(self, key: Hashable) -> None:
        self._idle.pop(key).cancel()
        closing = asyncio.create_task(_close(self._kept.pop(key)), context=Context())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)


async def _close(kept: Closable) -> None:
    try:
        await kept.close()
    except Exception as error:
        log.warning("closing what was kept for a user failed", error=type(error).__name__)
