"""Puts Holdover's loop and `interrupt()` in place of LangGraph's.

Graphs that run outside an attempt are not affected.
"""

import warnings
from functools import cache
from typing import Any

from langchain_core.runnables import ensure_config

from holdover.tasks.attempt.positions import attempt_in
from holdover.tasks.graphs import interrupts
from holdover.tasks.graphs.steering import SteeredAsyncLoop, SteeredSyncLoop
from holdover.tasks.internals import langgraph


@cache
def install() -> None:
    langgraph.replace_loops(SteeredSyncLoop, SteeredAsyncLoop)
    langgraph.replace_interrupt(_interrupt)
    langgraph.recount_on_retry(attempt_in)  # A retried node then finds its subgraphs' calls.
    # For a graph that declares no context. The warning is harmless, but would print its secrets.
    warnings.filterwarnings("ignore", r"(?s)Pydantic serializer warnings.*field_name='context'")


def _interrupt(value: Any, response_schema: Any) -> Any:
    if attempt_in(ensure_config()):
        return interrupts.interrupt(value, response_schema)
    return langgraph.stock_interrupt(value, response_schema=response_schema)
