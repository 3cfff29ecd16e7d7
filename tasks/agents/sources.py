"""What a config names may be the thing itself, or a way to get it."""

import asyncio
import contextlib
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from contextvars import copy_context
from typing import Any

from holdover.tasks.concurrency.loops import call_function
from holdover.telemetry.log import log

# Never closed: what a context manager opens lives as long as the worker.
_opened = contextlib.AsyncExitStack()


def is_function(source: Any) -> bool:
    """A context manager may be callable too, as a decorator."""
    managers = (AbstractContextManager, AbstractAsyncContextManager)
    return callable(source) and not isinstance(source, managers)


async def opened(source: Any, kind: type, *, exits: contextlib.AsyncExitStack = _opened) -> Any:
    """Call it if it is a function, and enter what is a context manager, unless it is a `kind`."""
    if is_function(source):
        source = await call_function(source)
    if isinstance(source, kind):
        return source
    if isinstance(source, AbstractAsyncContextManager):
        return await exits.enter_async_context(source)
    if isinstance(source, AbstractContextManager):
        # Both halves may block, and the second may reset a variable that the first has set.
        context, entered = copy_context(), contextlib.ExitStack()
        value = await asyncio.to_thread(context.run, entered.enter_context, source)
        exits.push_async_callback(lambda: asyncio.to_thread(context.run, entered.close))
        return value
    return source


async def leave(exits: contextlib.AsyncExitStack) -> None:
    """A failure to tidy up changes nothing about how a job ended."""
    try:
        await exits.aclose()
    except (Exception, SystemExit) as error:
        log.warning("leaving a factory's context manager failed", error=type(error).__name__)
