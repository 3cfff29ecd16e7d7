"""Waiting on one event loop for work that belongs to another."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from holdover.tasks.concurrency.loops import running_loop, start_on

T = TypeVar("T")

BLOCKED_AFTER_SECONDS = 1


async def run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    return await (work if loop is running_loop() else asyncio.wrap_future(start_on(loop, work)))


@contextlib.asynccontextmanager
async def entered_on(
    loop: asyncio.AbstractEventLoop, manager: contextlib.AbstractAsyncContextManager[T]
) -> AsyncIterator[T]:
    """Enters a context manager on another loop.

    It is left by a cancellation, which is not waited for.
    """
    entered: Future[T] = Future()
    entered.set_running_or_notify_cancel()

    async def hold() -> None:
        try:
            async with manager as value:
                entered.set_result(value)
                await asyncio.Future()
        except BaseException as error:
            if entered.done():
                raise
            entered.set_exception(error)

    holding = start_on(loop, hold())
    try:
        yield await asyncio.wrap_future(entered)
    finally:
        holding.cancel()


async def is_blocked(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether the loop is blocked, as it is by async code that calls a tool's `invoke`."""
    try:
        await asyncio.wait_for(run_on(loop, asyncio.sleep(0)), BLOCKED_AFTER_SECONDS)
    except TimeoutError:
        return True
    return False


@contextlib.asynccontextmanager
async def until_blocked(
    needed: Callable[[], asyncio.AbstractEventLoop | None],
) -> AsyncIterator[None]:
    """Raises TimeoutError once the loop that the wait depends on is blocked."""

    async def watch() -> None:
        await asyncio.sleep(BLOCKED_AFTER_SECONDS)
        while not ((loop := needed()) and await is_blocked(loop)):
            await asyncio.sleep(BLOCKED_AFTER_SECONDS)
        patience.reschedule(0)

    async with asyncio.timeout(None) as patience:
        watching = asyncio.create_task(watch())
        try:
            yield
        finally:
            watching.cancel()
