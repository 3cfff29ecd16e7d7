"""The three places where Holdover reaches into LangGraph, which has no hook for them.

Graphs that run outside an attempt are not affected.
"""

import warnings
from functools import cache
from types import FunctionType
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph import types
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD
from langgraph.pregel import _retry, main

from holdover.tasks.attempt.positions import saver_in
from holdover.tasks.graphs import interrupts
from holdover.tasks.graphs.steering import SteeredAsyncLoop, SteeredSyncLoop

_stock_interrupt = FunctionType(types.interrupt.__code__, vars(types))
_stock_reset = _retry._reset_interrupt_counter


@cache
def install() -> None:
    vars(main).update(SyncPregelLoop=SteeredSyncLoop, AsyncPregelLoop=SteeredAsyncLoop)
    vars(_retry).update(_reset_interrupt_counter=_before_retry)
    # Its body is replaced and not its name, which any module may have imported already.
    vars(types).update(_holdover_interrupt=_interrupt)
    types.interrupt.__code__ = _interrupt_body.__code__
    # For a graph that declares no context. The warning is harmless, but would print its secrets.
    warnings.filterwarnings("ignore", r"(?s)Pydantic serializer warnings.*field_name='context'")


def _interrupt_body(value: Any, *, response_schema: Any = None) -> Any:
    return globals()["_holdover_interrupt"](value, response_schema)


def _interrupt(value: Any, response_schema: Any) -> Any:
    if saver_in(ensure_config()):
        return interrupts.interrupt(value, response_schema)
    return _stock_interrupt(value, response_schema=response_schema)


def _before_retry(config: RunnableConfig) -> RunnableConfig:
    """A retried node counts its subgraphs and tasks from the start, and so finds their calls."""
    if saver_in(config):
        scratchpad = config["configurable"][CONFIG_KEY_SCRATCHPAD]
        # In place, because the runner keeps to the scratchpad of the first try.
        scratchpad.call_counter._counter = scratchpad.subgraph_counter._counter = None
    return _stock_reset(config)
