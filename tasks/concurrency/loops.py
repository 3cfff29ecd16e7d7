"""Event loops on threads of their own."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from holdover.tasks.concurrency.job_loop import JobLoop, Loop
from holdover.tasks.concurrency.thread_pool import ElasticPool

T = TypeVar("T")
Started = Future[T] | asyncio.Future[T]


def start_loop(name: str, *, runs_jobs: bool = True) -> asyncio.AbstractEventLoop:
    loop = JobLoop() if runs_jobs else Loop()
    # A limit would deadlock: sync nodes hold threads while they wait for calls, and calls need
    # threads to look up host names and to run hooks.
    loop.set_default_executor(ElasticPool(name))
    threading.Thread(target=_run, args=[loop], name=name, daemon=True).start()
    return loop


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets a task's sys.exit() out of the loop, though the task has it as its error.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
            break
    leftovers = asyncio.all_tasks(loop)
    for task in leftovers:
        task.cancel()
    if leftovers:
        loop.run_until_complete(asyncio.wait(leftovers, timeout=1))
    loop.close()


def start_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> Started[T]:
    """Starts `work` on the loop, from any thread, in a copy of the current context."""
    is_here = loop is running_loop()
    return loop.create_task(work) if is_here else asyncio.run_coroutine_threadsafe(work, loop)


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """Schedules a callback from any thread, in order.

    On the loop's own thread it skips the cost of waking the loop.
    """
    (loop.call_soon if loop is running_loop() else loop.call_soon_threadsafe)(callback, *args)


def stop_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Stops the loop, which cancels the tasks that still run on it."""
    loop.call_soon_threadsafe(loop.stop)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def call_function(function: Callable[..., Any], *args: Any) -> Any:
    """Call a user's function, sync or async, without blocking the loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    value = await asyncio.to_thread(function, *args)
    return await value if inspect.isawaitable(value) else value
