"""A run as JSON."""

from dataclasses import replace
from typing import Any, Literal, get_args

from holdover.agent_server import states
from holdover.agent_server.access import Access
from holdover.agent_server.server import Server
from holdover.agent_server.visibility import View, context_for
from holdover.ledger.agent_server import runs, threads
from holdover.ledger.agent_server.records import Run
from holdover.ledger.agent_server.scopes import Scope

Selectable = Literal[
    "run_id",
    "thread_id",
    "assistant_id",
    "created_at",
    "updated_at",
    "status",
    "metadata",
    "kwargs",
    "multitask_strategy",
    "cancel_reason",
]
_NULL_UNLESS_GIVEN = ("command", "interrupt_before", "interrupt_after", "webhook", "feedback_keys")


def as_json(run: Run, given: Any = None) -> dict[str, Any]:
    """Return a run as JSON. `given` is its input, if it took one."""
    shown = {name: getattr(run, name) for name in get_args(Selectable)}
    return shown | {"kwargs": _kwargs_of(run, given)}


def _kwargs_of(run: Run, given: Any) -> dict[str, Any]:
    """Return a run's `kwargs` in the Agent Server's shape, with defaults for what was left out."""
    kwargs = dict.fromkeys(_NULL_UNLESS_GIVEN) | {"input": given} | run.kwargs
    config = run.kwargs.get("config", {})
    context = config.get("configurable", {}) | run.kwargs.get("context", {})
    ids = {name: getattr(run, name) for name in ("run_id", "thread_id", "assistant_id")}
    ids["graph_id"] = run.metadata.get("graph_id")
    return kwargs | {
        "config": config | {"configurable": context | ids, "metadata": run.metadata},
        "context": context,
        "stream_mode": run.stream_modes,
        "subgraphs": bool(run.kwargs.get("stream_subgraphs")),
    }


async def as_seen(server: Server, access: Access, found: list[Run]) -> list[dict[str, Any]]:
    """Return runs of one thread as the caller may see them.

    Somebody with more rights may have started them.
    """
    if not found:
        return []
    given = await server.read(runs.inputs_of, found)
    if not access.is_confined:
        return [as_json(run, given.get(run.run_id)) for run in found]
    thread = await server.read(threads.get, found[0].thread_id, Scope())
    async with states.graph_of(server, thread) as graph:
        view = await server.read(View.of, server.config, access, thread, graph)
    return [
        as_json(_for_user(server, access, view, run), view.values(given.get(run.run_id)))
        for run in found
    ]


def _for_user(server: Server, access: Access, view: View, run: Run) -> Run:
    """Return the run with only what a user could have set, or could read in the state."""
    agent, context = run.metadata.get("graph_id"), _kwargs_of(run, None)["context"]
    kept = {k: v for k, v in run.kwargs.items() if k not in ("config", "command", "webhook")}
    kept["context"] = context_for(server.config, access, agent, context)
    return replace(run, kwargs=view.redact(kept))
