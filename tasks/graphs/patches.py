"""Puts Holdover's loop and `interrupt()` in place of LangGraph's, and watches tools and models.

Graphs that run outside an attempt are not affected.
"""

import warnings
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config

from holdover.tasks.attempt.positions import attempt_in
from holdover.tasks.graphs import interrupts
from holdover.tasks.graphs.steering import SteeredAsyncLoop, SteeredSyncLoop
from holdover.tasks.internals import langchain_shortcuts, langgraph
from holdover.tasks.models import kept_replies
from holdover.tasks.tools import interception


@cache
def install() -> None:
    langgraph.replace_loops(SteeredSyncLoop, SteeredAsyncLoop)
    langgraph.replace_interrupt(_interrupt)
    langgraph.recount_on_retry(_before_retry)
    interception.install()
    kept_replies.install()
    langchain_shortcuts.install()
    # For a graph that declares no context. The warning is harmless, but would print its secrets.
    warnings.filterwarnings("ignore", r"(?s)Pydantic serializer warnings.*field_name='context'")


def _before_retry(config: RunnableConfig, error: BaseException | None) -> bool:
    if (attempt := attempt_in(config)) and error:
        attempt.places.retried |= attempt.places.calls_behind(error)
        attempt.drop_replies_behind(error)
    return attempt is not None


def _interrupt(value: Any, response_schema: Any) -> Any:
    if attempt_in(ensure_config()):
        return interrupts.interrupt(value, response_schema)
    return langgraph.stock_interrupt(value, response_schema=response_schema)
