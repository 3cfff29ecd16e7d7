"""What a graph is told of the run, if its job came through the Agent Server's API."""

from typing import Any

from langchain_core.runnables import RunnableConfig

from holdover.tasks.agents.auth_user import configurable_for
from holdover.tasks.attempt.attempt import Attempt

# LangChain, LangGraph and Holdover steer by metadata whose keys have these prefixes.
_RESERVED = ("lc_", "ls_", "langgraph_", "checkpoint_", "holdover")


def configurable_of(attempt: Attempt) -> dict[str, Any]:
    claim = attempt.claim
    if (run := claim.run_settings) is None:
        return {}
    return run.headers | _names(attempt) | configurable_for(run.auth_user, claim.user)


def config_of(attempt: Attempt, configurable: dict[str, Any]) -> RunnableConfig:
    config: RunnableConfig = {"configurable": configurable | configurable_of(attempt)}
    if run := attempt.claim.run_settings:
        given = {key: value for key, value in run.metadata.items() if not key.startswith(_RESERVED)}
        config["metadata"] = given | _names(attempt) | {"thread_id": run.thread_id}
        config["tags"] = list(run.tags)
        if run.recursion_limit:
            config["recursion_limit"] = run.recursion_limit
        if run.max_concurrency:
            config["max_concurrency"] = run.max_concurrency
    return config


def pauses_of(attempt: Attempt) -> dict[str, Any]:
    """The run's `interrupt_before` and `interrupt_after`, as keywords for the graph's `invoke`."""
    if (run := attempt.claim.run_settings) is None:
        return {}
    return {"interrupt_before": run.interrupt_before, "interrupt_after": run.interrupt_after}


def _names(attempt: Attempt) -> dict[str, str]:
    run = attempt.claim.run_settings
    assert run is not None
    return {"run_id": run.run_id, "assistant_id": run.assistant_id, "graph_id": attempt.claim.agent}
