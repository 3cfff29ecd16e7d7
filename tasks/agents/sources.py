"""What a config names may be the thing itself, or a way to get it."""

import asyncio
import contextlib
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any

from holdover.tasks.concurrency.loops import call_function

# Never closed: what a context manager opens lives as long as the worker.
_opened = contextlib.AsyncExitStack()


async def opened(
    source: Any, kind: type, *arguments: Any, exits: contextlib.AsyncExitStack = _opened
) -> Any:
    """Call it if it is a function, and enter what is a context manager, unless it is a `kind`."""
    managers = (AbstractContextManager, AbstractAsyncContextManager)
    if callable(source) and not isinstance(source, managers):
        source = await call_function(source, *arguments)
    if isinstance(source, kind):
        return source
    if isinstance(source, AbstractAsyncContextManager):
        return await exits.enter_async_context(source)
    if isinstance(source, AbstractContextManager):
        return await asyncio.to_thread(exits.enter_context, source)
    return source
