"""Chooses the label under which a subgraph's run is stored and found again."""

import time
from collections.abc import Generator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from holdover.tasks.attempt.positions import run_in, scope_in
from holdover.tasks.endings.kinds import Fail, Halted
from holdover.tasks.replay.fingerprints import fingerprint
from holdover.tasks.replay.paths import Paths, scope_of

SWAPPED = Fail(
    "A node ran again and began its subgraphs in another order, so one was given another's "
    "checkpoint. Nothing was repeated. `holdover retry` tries again. To prevent this, begin them "
    "one after another, from tools, or with Send."
)
_OWNER_TURNS_UP_WITHIN_SECONDS = 2


def label_for(
    paths: Paths, config: Any, nodes: Mapping[str, Any], graph_input: Any
) -> Generator[float, None, str]:
    """Returns the label. Until then it yields the seconds to pause for. Raises Halted."""
    metadata, run = config["metadata"], run_in(config)
    task = metadata["langgraph_checkpoint_ns"]
    scope = scope_of(scope_in(paths.of(task), metadata))
    keeps_state = config["configurable"]["checkpoint_ns"] != task  # It has checkpointer=True.
    what = fingerprint() if keeps_state else fingerprint(_likeness(metadata, nodes), graph_input)
    label = paths.label(task, scope, run, what)
    deadline = time.monotonic() + _OWNER_TURNS_UP_WITHIN_SECONDS
    while (earlier := paths.likely_self(task, run, label)) and time.monotonic() < deadline:
        yield 0.02
    if not paths.take(task, run, earlier or label):
        raise Halted(SWAPPED)
    return earlier or label


def _likeness(metadata: Mapping[str, Any], nodes: Mapping[str, Any]) -> list[Any]:
    """What tells a graph from another, and is the same on every worker."""
    likeness = [metadata.get("lc_agent_name")]
    for name, node in sorted(nodes.items()):
        function = getattr(node.bound, "func", None) or getattr(node.bound, "afunc", None)
        tools = sorted(getattr(node.bound, "tools_by_name", ()))
        likeness.append([name, tools, _constants(function)])
    return likeness


def _constants(function: Any) -> list[Any]:
    """The texts that a node closes over. Graphs that one function builds differ only in these."""
    held = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
    for cell in getattr(function, "__closure__", None) or ():
        try:
            held.append(cell.cell_contents)
        except ValueError:  # The variable has no value yet.
            continue
    return [each for each in held if isinstance(each, str | BaseMessage)]
