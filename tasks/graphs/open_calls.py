"""Closes the tool calls that a cancelled or failed operation left open on its thread.

Providers refuse a conversation in which a tool call has no result.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from holdover.ledger.calls.records import CallRecord, Outcome
from holdover.tasks.calls.content import to_content

_NOT_RUN = "This call was not run, because its job ended first."
_BEGUN = "This call was begun, but its job ended before it could finish."
_UNFINISHED = (
    "This call was cut off because its job ended. Its outcome is unknown: it may have had its "
    "effect. Do not repeat it unless the user asks you to."
)


def open_calls(messages: Any) -> list[ToolCall]:
    answered = set()
    for message in reversed(messages if isinstance(messages, list) else []):
        if isinstance(message, AIMessage):
            return [call for call in message.tool_calls if call["id"] not in answered]
        if not isinstance(message, ToolMessage):
            break
        answered.add(message.tool_call_id)
    return []


def closing_messages(
    calls: Sequence[ToolCall], records: Collection[CallRecord], is_recorded: Callable[[str], bool]
) -> list[ToolMessage]:
    """A result for each open call.

    `records` are the calls that were made from the checkpoint at which the job ended.
    """
    return [_closing(call, records, is_recorded(call["name"])) for call in calls]


def after_closing(closing: list[ToolMessage], graph_input: dict[str, Any]) -> dict[str, Any]:
    """Puts the closing messages before the input's, except for calls that the input answers."""
    if not closing or not isinstance(graph_input, dict):
        return graph_input
    given = graph_input.get("messages", [])
    given = given if isinstance(given, list) else [given]
    brought = [
        each.get("tool_call_id") if isinstance(each, dict) else getattr(each, "tool_call_id", None)
        for each in given
    ]
    still_open = [each for each in closing if each.tool_call_id not in brought]
    return graph_input | {"messages": still_open + given}


def _closing(call: ToolCall, records: Collection[CallRecord], is_recorded: bool) -> ToolMessage:
    names: dict[str, Any] = {"tool_call_id": call["id"], "name": call["name"]}
    for record in records:
        if (record.place.tool_call_id, record.name) != (call["id"], call["name"]):
            continue
        if record.result is not None:
            status = "error" if record.result.get("isError") else "success"
            return ToolMessage(to_content(record.result), status=status, **names)
        inner = (each for each in records if record.call_id in each.place.within)
        is_at_work = any(each.outcome is Outcome.TASK for each in record.rounds)
        if record.is_unknown or is_at_work or any(each.may_have_had_an_effect for each in inner):
            return ToolMessage(_UNFINISHED, status="error", **names)
        if record.may_have_had_an_effect:
            return ToolMessage(_BEGUN, status="error", **names)
    # If a node runs the model's tool calls itself, its records do not say which tool call they
    # answer.
    by_hand = any((r.place.tool_call_id, r.name) == (None, call["name"]) for r in records)
    return ToolMessage(
        _NOT_RUN if is_recorded and not by_hand else _UNFINISHED, status="error", **names
    )
