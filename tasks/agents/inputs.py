"""What an attempt's graph is invoked with, given what its thread holds."""

import asyncio
from typing import Any

from langchain_core.runnables import RunnableConfig

from holdover.ledger import views
from holdover.ledger.calls import recorded
from holdover.ledger.fleet import restores
from holdover.ledger.state import checkpoints
from holdover.tasks.agents.building import Agent
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.saver import AttemptSaver
from holdover.tasks.graphs import open_calls
from holdover.tasks.graphs.steering import FORMAT_KEY


async def graph_input(
    attempt: Attempt, agent: Agent, saver: AttemptSaver, config: RunnableConfig
) -> dict[str, Any] | None:
    """The graph's input, or None to continue from the last checkpoint if that is this job's own."""
    claim, database = attempt.claim, attempt.services.database
    if saver.starts_empty:
        return claim.input
    last = await asyncio.to_thread(database.read, checkpoints.last_of_thread, claim.thread_id)
    if last is None:
        return claim.input
    checkpoint_id, operation_id = last
    fork, made_at = attempt.fork, checkpoint_id
    if fork and fork.takes_input and fork.checkpoint_id and checkpoint_id == fork.copy_id:
        made_at, operation_id = fork.checkpoint_id, fork.source_id
    elif operation_id == claim.lease.operation_id:
        subgraphs: dict[str, bool] = await asyncio.to_thread(
            database.read, checkpoints.subgraphs_of, claim.thread_id, operation_id
        )
        attempt.paths.remember(subgraphs)
        return None
    # Read by its checkpoint's ID, the state lacks the unfinished step's writes, which new input
    # discards.
    at_last = {**config["configurable"], "checkpoint_id": checkpoint_id}
    state = await agent.graph.aget_state({"configurable": at_last})
    messages = state.values.get("messages") if isinstance(state.values, dict) else None
    if not (left_open := open_calls.open_calls(messages)):
        return claim.input
    records = await asyncio.to_thread(database.read, recorded.of_operation, operation_id)
    latest = [each for each in records.values() if each.place.checkpoint_id == made_at]
    if claim.run_settings:  # After an edit of the state, the open calls are in an abandoned step.
        latest += [each.call for each in attempt.inheritance.abandoned.calls]
    records_all = FORMAT_KEY in (state.metadata or {})
    restore = await asyncio.to_thread(database.read, restores.affecting, operation_id)
    earlier = await asyncio.to_thread(database.read, views.operation, operation_id)

    def is_recorded(name: str) -> bool:
        if restore or earlier.pruned_at:  # The record of a call that was made may have been erased.
            return False
        return name in agent.tools.of_servers or (records_all and bool(agent.tools.find(name)))

    closing = open_calls.closing_messages(left_open, latest, is_recorded)
    return open_calls.after_closing(closing, claim.input)
