"""The libraries' own tools that have no effect: they read, or touch only the graph's state.

One that runs a sub-agent is among them, as each tool in that agent is a call of its own.
"""

import inspect
from collections.abc import Mapping
from typing import Any

from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel

_FILES = "deepagents.middleware.filesystem"
_RUNNABLES = "langchain_core.tools.convert"
_RETRIEVERS = "langchain_core.tools.retriever"
_EVERY_TOOL_OF = {
    "deepagents.middleware.subagents",
    "deepagents.middleware.summarization",
    "holdover.tasks.waits.agent_tools",
    "langchain.agents.middleware.file_search",
    "langchain.agents.middleware.todo",
    "langchain.agents.middleware.tool_search",
    _RETRIEVERS,
    "langgraph_supervisor.handoff",
    "langgraph_swarm.handoff",
}
_SOME_TOOLS_OF = {
    _FILES: {"ls", "read_file", "glob", "grep"},
    "deepagents.middleware.async_subagents": {"check_async_task", "list_async_tasks"},
}
_CHANGE_FILES = {"write_file", "edit_file", "delete"}


def has_no_effect(tool: BaseTool, arguments: Mapping[str, Any] | None) -> bool:
    """Whether the call has no effect. With no `arguments`, whether no call of the tool has one."""
    function, module = _function_of(tool)
    if module in _EVERY_TOOL_OF or tool.name in _SOME_TOOLS_OF.get(module, ()):
        return True
    if module == _FILES and tool.name in _CHANGE_FILES:
        backend = getattr(_closed_over(function, "self"), "backend", None)
        return _keeps_in_state(backend, (arguments or {}).get("file_path"))
    return isinstance(_runnable_of(tool), BaseRetriever | Pregel)


def depends_on_state(tool: BaseTool, arguments: Mapping[str, Any]) -> bool:
    """Whether it is a tool with no effect that works on the graph's state, or runs a sub-agent."""
    is_retriever = _function_of(tool)[1] == _RETRIEVERS or isinstance(
        _runnable_of(tool), BaseRetriever
    )
    return has_no_effect(tool, arguments) and not is_retriever


def _function_of(tool: BaseTool) -> tuple[Any, str]:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    # `__module__` would mislead, as a user's wrapper around the function copies it.
    return function, getattr(function, "__globals__", {}).get("__name__", "")


def _runnable_of(tool: BaseTool) -> Any:
    function, module = _function_of(tool)
    runnable = getattr(function, "__self__", None)
    if module == _RUNNABLES:
        runnable = _closed_over(function, "runnable")
    elif getattr(function, "__name__", None) not in ("invoke", "ainvoke"):
        return None
    while isinstance(runnable, RunnableBinding):
        runnable = runnable.bound
    return runnable


def _closed_over(function: Any, name: str) -> Any:
    return inspect.getclosurevars(function).nonlocals.get(name)


def _keeps_in_state(backend: Any, path: str | None) -> bool:
    kind = f"{type(backend).__module__}.{type(backend).__name__}"
    if kind == "deepagents.backends.composite.CompositeBackend":
        # A path may be spelled in several ways, and a folder that is deleted may hold a route.
        reached = [
            routed
            for prefix, routed in backend.routes.items()
            if path is None or prefix.strip("/") in path or path.strip("/") in prefix
        ]
        return all(_keeps_in_state(each, None) for each in [backend.default, *reached])
    return kind == "deepagents.backends.state.StateBackend"
