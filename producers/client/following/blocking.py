"""Runs a follower for sync code, on one event loop that the whole process shares."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

from holdover.producers.client.following.follower import Pages
from holdover.stream_parts import StreamPart

T = TypeVar("T")


class _SharedLoop:
    def __init__(self) -> None:
        self.forget()
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = loop = asyncio.new_event_loop()
                # The loop runs one endless task, because anyio then keeps its threads between
                # calls.
                forever = loop.create_future()
                threading.Thread(
                    target=loop.run_until_complete,
                    args=[asyncio.wait([forever])],
                    name="holdover-following",
                    daemon=True,
                ).start()
            return self._loop


_shared = _SharedLoop()


def result_of(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _shared.get())
    try:
        return future.result()
    finally:
        future.cancel()  # This stops the work after Ctrl-C.


def parts_of(pages: Pages) -> Iterator[StreamPart]:
    """Yields the pages' parts. If the caller stops early, asyncio closes `pages` on its loop."""

    async def next_page() -> list[StreamPart] | None:
        return await anext(pages, None)

    while (page := result_of(next_page())) is not None:
        yield from page
