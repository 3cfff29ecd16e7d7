"""A local tool's policy, for one agent."""

import functools
from collections.abc import Mapping
from typing import Any

from langchain_core.tools import BaseTool, Tool
from langchain_core.utils.function_calling import convert_to_openai_function

from holdover.config import AgentConfig, ToolConfig
from holdover.config.local_tools import EVERY_TOOL, lines_to_mark_safe
from holdover.config.servers import overridden
from holdover.tasks.calls.target import Target
from holdover.tasks.tools.decorator import DeclaredTool
from holdover.tasks.tools.known_tools import has_no_effect


def target_of(
    tool: BaseTool | str,
    agent: str,
    settings: AgentConfig,
    arguments: Mapping[str, Any] | None = None,
) -> Target:
    """A local tool's target. Key by key, its table beats its decorator, which beats the table "*".

    A tool that is known only by its name has no schema and no hints.
    """
    name = tool if isinstance(tool, str) else tool.name
    declared = tool.policy if isinstance(tool, DeclaredTool) else {}
    keys = overridden(overridden(_table(settings, EVERY_TOOL), declared), _table(settings, name))
    hints = {} if isinstance(tool, str) else _hints(tool, arguments)
    read_only, reconciler = (
        keys.pop("read_only", hints.get("readonly")),
        keys.pop("reconcile", None),
    )
    return Target(
        name=name,
        server=None,
        tool=name,
        policy=ToolConfig(**keys),
        read_only_hint=read_only is True,
        idempotent_hint=hints.get("idempotent") is True,
        reconciler=reconciler,
        make_schema=dict if isinstance(tool, str) else functools.partial(_schema, tool),
        mark_safe=lines_to_mark_safe(agent, name),
    )


def _table(settings: AgentConfig, name: str) -> dict[str, Any]:
    table = settings.local_tools.get(name)
    return table.model_dump(exclude_unset=True) if table else {}


def _hints(tool: BaseTool, arguments: Mapping[str, Any] | None) -> dict[str, Any]:
    """`langchain.mcp` nests MCP's annotations in the metadata. Other adapters put them on top."""
    if has_no_effect(tool, arguments):
        return {"readonly": True}
    annotations: Any = tool.metadata or {}
    for key in ("mcp", "tool", "annotations"):
        if isinstance(annotations.get(key), dict):
            annotations = annotations[key]
    spellings = {str(key).replace("_", "").lower(): value for key, value in annotations.items()}
    return {hint: spellings.get(f"{hint}hint") for hint in ("readonly", "idempotent")}


def _schema(tool: BaseTool) -> dict[str, Any]:
    if isinstance(tool, Tool) and tool.args_schema is None:  # A model knows it as `__arg1`.
        return {"type": "object", "properties": tool.args}
    try:
        return {"properties": {}} | convert_to_openai_function(tool).get("parameters", {})  # type: ignore[no-any-return]
    except Exception:  # Only nodes call a tool whose arguments have no JSON form.
        return {"type": "object", "properties": {}}
