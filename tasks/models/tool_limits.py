"""Leaves out of a request the tools that would make its provider refuse the whole request."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from holdover.tasks.models.providers import Limits
from holdover.telemetry.log import log

_PLAIN_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def refused(tools: Sequence[tuple[str, Any]], limits: Limits) -> dict[str, str]:
    """From names and schemas, the tools to leave out, each with its reason."""
    reasons = {}
    for name, schema in tools if limits.has_plain_argument_names else ():
        arguments = schema.get("properties") or () if isinstance(schema, dict) else ()
        if odd := [each for each in arguments if not _PLAIN_NAME.fullmatch(each)]:
            reasons[name] = f"the provider refuses the name of its argument {odd[0]!r}"
    if most := limits.most_tools:
        # A graph's own tools go first, as it may be unable to end without one.
        names = sorted((name for name, _ in tools), key=lambda name: "__" in name)
        why = f"the provider takes {most} tools at most; choose among them with `tools`"
        reasons |= dict.fromkeys(names[most:], why)
    return reasons


def within_limits(options: dict[str, Any], limits: Limits) -> dict[str, Any]:
    """`options` are the keywords of a model's call, with the tools that were bound to it."""
    tools = options.get("tools")
    if not isinstance(tools, list):
        return options
    if not limits.has_plain_argument_names and len(tools) <= (limits.most_tools or len(tools)):
        return options
    named = [_name_and_schema(tool) for tool in tools]
    if not (reasons := refused([each for each in named if each[0]], limits)):
        return options
    _tell_once(tuple(reasons.items()))
    kept = [tool for tool, (name, _) in zip(tools, named, strict=True) if name not in reasons]
    return options | {"tools": kept}


def _name_and_schema(tool: Any) -> tuple[str, Any]:
    """A provider's built-in tool, or one that it loads only on demand, gets no name."""
    if not isinstance(tool, dict):
        return getattr(tool, "name", ""), getattr(tool, "args_schema", None)
    tool = tool.get("function", tool)
    name = "" if tool.get("defer_loading") else tool.get("name", "")
    return name, tool.get("parameters") or tool.get("input_schema")


@functools.lru_cache(100)
def _tell_once(reasons: tuple[tuple[str, str], ...]) -> None:
    for name, why in reasons:
        log.warning("a tool is left out", tool=name, reason=why)
