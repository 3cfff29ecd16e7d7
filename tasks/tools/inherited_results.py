"""A local tool's result in a fork, where the conversation around the call may be another."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command, Send

from holdover.ledger.calls.records import ANSWERS_TOOL_CALL
from holdover.tasks.tools import local_results
from holdover.tasks.tools.local_results import Result


def is_reusable(result: Result, *, is_read: bool) -> bool:
    """Not if the tool has only changed the state, or has copied the old conversation into it."""
    try:
        stored = local_results.objects_in(result)
    except Exception:  # Today's code no longer has one of its classes.
        return False
    parts = list(_parts(stored))
    steers = "writes" in result or any(isinstance(part, Command) for part in parts)
    if is_read:
        return not (steers or "is_partial" in result)
    return not (steers and any(isinstance(p, AIMessage) and p.tool_calls for p in parts))


def readdress(value: Any, result: Result, tool_call_id: str | None) -> None:
    """`value` has come from `result`. Have its tool messages answer the fork's own tool call."""
    if (old := result.get(ANSWERS_TOOL_CALL)) and tool_call_id:
        for part in _parts(value):
            if isinstance(part, ToolMessage) and part.tool_call_id == old:
                part.tool_call_id = tool_call_id
            elif isinstance(part, dict) and part.get("tool_call_id") == old:
                part["tool_call_id"] = tool_call_id


def _parts(value: Any) -> Iterator[Any]:
    yield value
    inner: Any = ()
    if isinstance(value, Command):
        inner = value.update, value.goto
    elif isinstance(value, Send):
        inner = [value.arg]
    elif isinstance(value, BaseException):
        inner = value.args
    elif isinstance(value, Mapping):
        inner = value.values()
    elif isinstance(value, list | tuple):
        inner = value
    for each in inner:
        yield from _parts(each)
