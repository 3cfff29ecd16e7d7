"""Opens what the config names, which may be an object, a function or a context manager."""

import asyncio
import contextlib
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from contextvars import copy_context
from types import ModuleType
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from holdover.config.langgraph.factories import is_function
from holdover.errors import ConfigError
from holdover.tasks.concurrency.loops import call_function
from holdover.telemetry.log import log

# This stack is never closed, so what a context manager opens lives as long as the worker.
_opened = contextlib.AsyncExitStack()


async def opened(source: Any, kind: type, *, exits: contextlib.AsyncExitStack = _opened) -> Any:
    """Calls `source` if it is a function, and enters a context manager unless that is a `kind`."""
    if isinstance(source, ModuleType) and kind is Pregel:
        return _only_graph(source)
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


def _only_graph(module: ModuleType) -> Any:
    """The module's one graph. A compiled graph wins over a builder, which is usually its own."""
    for kind in (Pregel, StateGraph):
        found = {name: each for name, each in vars(module).items() if issubclass(type(each), kind)}
        if len({id(each) for each in found.values()}) > 1:
            raise ConfigError(
                f"{module.__file__} has several graphs: {', '.join(found)}. "
                "Name one after a colon, at the end of its path."
            )
        if found:
            return found.popitem()[1]
    raise ConfigError(
        f"{module.__file__} has no graph. Name its factory after a colon, at the end of its path."
    )


async def leave(exits: contextlib.AsyncExitStack) -> None:
    """Closes the stack, and only logs a failure, which must not change how a job ended."""
    try:
        await exits.aclose()
    except (Exception, SystemExit) as error:
        log.warning("leaving a factory's context manager failed", error=type(error).__name__)
