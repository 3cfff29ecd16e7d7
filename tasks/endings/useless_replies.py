"""Detects a model's reply that is of no use: cut off, filtered, or with a broken tool call."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

BROKEN_CALL = "has a tool call that cannot be parsed"
_CUT_OFF = "was cut off before it said anything. Raise the model's limit on tokens"
_FILTERED = "was refused or filtered by the provider"
_FAILED = "ended in an error at the provider"
# Where the clients put the reason for a reply's end, and how the providers spell it.
_REASON_KEYS = (
    "finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "normalized_finish_reason",
)
_FAULTS = {
    "malformed_function_call": BROKEN_CALL,
    "malformed_tool_use": BROKEN_CALL,
    "unexpected_tool_call": BROKEN_CALL,
    "length": _CUT_OFF,
    "max_tokens": _CUT_OFF,
    "max_output_tokens": _CUT_OFF,
    "model_length": _CUT_OFF,
    "context_exceeded": _CUT_OFF,
    "model_context_window_exceeded": _CUT_OFF,
    "blocklist": _FILTERED,
    "content_filter": _FILTERED,
    "content_filtered": _FILTERED,
    "guardrail_intervened": _FILTERED,
    "image_safety": _FILTERED,
    "language": _FILTERED,
    "model_armor": _FILTERED,
    "prohibited_content": _FILTERED,
    "recitation": _FILTERED,
    "refusal": _FILTERED,
    "safety": _FILTERED,
    "spii": _FILTERED,
    "error": _FAILED,
    "malformed_model_output": _FAILED,
    "malformed_response": _FAILED,
    "too_many_tool_calls": _FAILED,
}
_MEDIA = {"image", "image_url", "audio", "video", "file", "image_generation_call"}


def last_reply(state: Any) -> AIMessage | None:
    """The last message of a graph's state or output, if it is a model's."""
    messages = state.get("messages") if isinstance(state, Mapping) else None
    last = messages[-1] if isinstance(messages, list) and messages else None
    return last if isinstance(last, AIMessage) else None


def fault_of(reply: AIMessage) -> str | None:
    """What is wrong with the reply, as the end of a sentence about it. None if it is usable."""
    if reply.invalid_tool_calls:
        return BROKEN_CALL
    if reply.tool_calls:
        return None
    about = reply.response_metadata
    reasons = [about.get(key) for key in _REASON_KEYS]
    reasons.append(_field(about.get("incomplete_details"), "reason"))
    blocked = _field(about.get("prompt_feedback"), "block_reason")
    if (blocked and "UNSPECIFIED" not in str(blocked)) or reply.additional_kwargs.get("refusal"):
        reasons.append("refusal")
    for reason in reasons:
        if (fault := _FAULTS.get(str(reason).lower())) == BROKEN_CALL:
            return fault
        if fault and not _says_anything(reply):
            return fault.replace(".", f" ({reason}).") if "." in fault else f"{fault} ({reason})"
    return None


def told_of_broken_calls(reply: AIMessage) -> list[ToolMessage]:
    return [
        ToolMessage(
            "This call was not run, because its arguments are not a valid JSON object: "
            f"{str(call['args'])[:500]}",
            tool_call_id=call["id"],
            name=call["name"],
            status="error",
        )
        for call in reply.invalid_tool_calls
        if call["id"]
    ]


def _says_anything(reply: AIMessage) -> bool:
    """Whether the reply has text or media. Reasoning does not count."""
    has_media = any(_field(block, "type") in _MEDIA for block in reply.content)
    return bool(reply.text.strip() or has_media or reply.additional_kwargs.get("audio"))


def _field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, Mapping) else None
