"""Puts Holdover's loop and `interrupt()` in place of LangGraph's, and watches tools and models.

Graphs that run outside an attempt are not affected.
"""

import warnings
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config

from holdover.tasks.attempt.positions import (
    attempt_in,
    call_position_in,
    note_node_config,
    position_in,
)
from holdover.tasks.graphs import interrupts, review_names
from holdover.tasks.graphs.steering import SteeredAsyncLoop, SteeredSyncLoop
from holdover.tasks.internals import langchain_shortcuts, langgraph
from holdover.tasks.models import kept_replies
from holdover.tasks.replay.paths import task_id_of
from holdover.tasks.tools import interception


@cache
def install() -> None:
    langgraph.replace_loops(SteeredSyncLoop, SteeredAsyncLoop)
    langgraph.replace_interrupt(_interrupt)
    langgraph.recount_on_retry(_before_retry)
    langgraph.watch_node_configs(note_node_config)
    langgraph.force_sync_durability(_must_store_each_step)
    review_names.install()
    interception.install()
    kept_replies.install()
    langchain_shortcuts.install()
    # For a graph that declares no context. The warning is harmless, but would print its secrets.
    warnings.filterwarnings("ignore", r"(?s)Pydantic serializer warnings.*field_name='context'")


def _before_retry(config: RunnableConfig, error: BaseException | None) -> bool:
    """Readies the attempt for a node's next try. Returns whether the node stores in the ledger."""
    if position := call_position_in(config):
        attempt, task_id = position.attempt, task_id_of(config["configurable"]["checkpoint_ns"])
        attempt.thread_owners.end_task(task_id, has_finished=False)
        attempt.places.recount(task_id)
        if error:
            attempt.places.retried |= attempt.places.calls_behind(error)
            attempt.drop_replies_behind(error)
    return attempt_in(config) is not None


def _must_store_each_step(config: RunnableConfig) -> bool:
    """A subgraph that 0.1.0 began keeps its own durability, so that it finds its checkpoints."""
    position = position_in(config)
    return position is not None and not position.is_from_first_release


def _interrupt(value: Any, response_schema: Any) -> Any:
    if attempt_in(ensure_config()):
        return interrupts.interrupt(value, response_schema)
    return langgraph.stock_interrupt(value, response_schema=response_schema)
