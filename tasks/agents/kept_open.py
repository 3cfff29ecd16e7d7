"""Keeps what a shared graph's factory has opened, until the graph is dropped and no job runs it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from holdover.tasks.agents.sources import leave

T = TypeVar("T")

# A loop holds its tasks only weakly.
_keepers: set[asyncio.Task[None]] = set()


class KeptOpen:
    """One task both enters and leaves, as anyio's task groups, and so MCP sessions, demand."""

    def __init__(self) -> None:
        self._holders = 1
        self._released = asyncio.Event()

    async def open(self, make: Callable[[contextlib.AsyncExitStack], Awaitable[T]]) -> T:
        made: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        async def keep() -> None:
            exits = contextlib.AsyncExitStack()
            try:
                made.set_result(await make(exits))
            except BaseException as error:
                if not made.done():
                    made.set_exception(error)
            else:
                await self._released.wait()
            finally:
                await leave(exits)

        _keepers.add(keeper := asyncio.create_task(keep()))
        keeper.add_done_callback(_keepers.discard)
        return await made

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._holders += 1
        try:
            yield
        finally:
            self.release()

    def release(self) -> None:
        """Gives up one hold. The code that called `open` must call this once."""
        self._holders -= 1
        if not self._holders:
            self._released.set()
