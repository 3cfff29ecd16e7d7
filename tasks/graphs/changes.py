"""Finds what a deploy has changed in a graph, under a job that stopped in it."""

from collections.abc import Iterator
from typing import Any

from langgraph.channels import EphemeralValue
from langgraph.checkpoint.serde.types import TASKS
from langgraph.types import Send

from holdover.tasks.internals.langgraph import PregelLoop
from holdover.tasks.replay.paths import is_within, parts
from holdover.tasks.replay.places import Places

_TRIGGER = "branch:to:"
_ROLL_BACK = "Put the graph back as it was, and `holdover retry` finishes the job."


def harmful(loop: PregelLoop, path: str, places: Places) -> str | None:
    """Why the graph cannot continue from its checkpoint, or None if it can.

    LangGraph would silently skip a node that has changed, or run it a second time.
    """
    pending: list[tuple[str, Any]] = [*loop.checkpoint["channel_values"].items()]
    pending += [(channel, value) for _, channel, value in loop.checkpoint_pending_writes]
    for channel, value in pending:
        for node in _awaited_nodes(loop, channel, value):
            return (
                f"The job was about to run the node {node!r}, which the graph no longer has, or "
                f"no longer reaches in the same way. {_ROLL_BACK}"
            )
    names = {task.name for task in loop.tasks.values()}
    for channel in loop.checkpoint["channel_values"]:
        node = channel.removeprefix(_TRIGGER)
        is_due = node != channel and isinstance(loop.specs[channel], EphemeralValue)
        if is_due and node not in names:
            return f"The node {node!r} was deferred, and now would never run. {_ROLL_BACK}"
    for call in places.effects_within(path):
        task = call.place.task
        if loop.checkpoint["id"] in call.place.steps and is_within(task, path):
            node, _, task_id = parts(task)[len(parts(path))].rpartition(":")
            if node in names and task_id not in loop.tasks:
                return (
                    f"The edges into the node {node!r} have changed since it called {call.name}, "
                    f"and it would make that call again. {_ROLL_BACK}"
                )
    return None


def _awaited_nodes(loop: PregelLoop, channel: str, value: Any) -> Iterator[str]:
    """The nodes that the channel is due to start, and that today's graph would not start."""
    if channel == TASKS:
        sends = value if isinstance(value, list) else [value]
        yield from (s.node for s in sends if isinstance(s, Send) and s.node not in loop.nodes)
    elif channel not in loop.specs:
        # A join that has been passed, and so is empty, may go.
        is_waiting = channel.startswith("join:") and any(value)
        if is_waiting or channel.startswith(_TRIGGER):
            yield channel.rpartition(":")[2]
