"""Closes Django's database connections, which belong to threads, as the end of a request would.

All of it does nothing in a process that has not loaded Django. CONN_MAX_AGE is not heeded, as a
thread may then idle for good, with a connection that the server drops.
"""

import contextlib
import functools
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from holdover.telemetry.log import log

T = TypeVar("T")


def is_in_use() -> bool:
    # Another thread may be halfway through importing these modules.
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    is_loaded = hasattr(sys.modules.get("django.db"), "connections")
    return is_loaded and settings is not None and settings.configured


def closing_after(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    try:
        return function(*args, **kwargs)
    finally:
        _close()


def close_after_each_task_of(pool: type[Any]) -> None:
    """Patches a class of thread pools, as a thread that ends leaves its connections open."""
    submit = pool.submit

    @functools.wraps(submit)
    def submit_and_close(self: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(self, functools.partial(closing_after, function, *args, **kwargs))

    pool.submit = submit_and_close


def is_shared_thread(executor: object) -> bool:
    """Whether this executor is the one in which `sync_to_async` runs work outside any request."""
    bridge = getattr(sys.modules.get("asgiref.sync"), "SyncToAsync", None)
    return bridge is not None and executor is bridge.single_thread_executor


@contextlib.asynccontextmanager
async def as_a_request() -> AsyncIterator[None]:
    """The block's async queries get one thread and one connection, as an async view's do."""
    from asgiref.sync import ThreadSensitiveContext, sync_to_async

    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(_close)()


def run_before_async_queries(function: Callable[[], None]) -> None:
    """Under `async_to_sync`, queues a function on the waiting thread, where async queries go.

    It is not waited for, as that thread may be busy until the caller has finished.
    """
    from asgiref.sync import AsyncToSync

    if executor := getattr(AsyncToSync.executors, "current", None):
        with contextlib.suppress(RuntimeError):  # That thread takes no work from here.
            executor.submit(function)


def of_this_thread() -> list[Any]:
    return sys.modules["django.db"].connections.all(initialized_only=True) if is_in_use() else []


def _close() -> None:
    for connection in of_this_thread():
        try:
            connection.close()
        except Exception as error:  # This error must not replace a tool's result.
            log.warning("closing a connection of Django's failed", error=type(error).__name__)
