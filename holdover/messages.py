"""Turns LangChain's messages in an input into the dictionaries that LangGraph reads as such."""

import sys
from typing import Any

# These describe a model's reply, and LangChain would not read them back from a dictionary.
_LEFT_OUT = {"type", "usage_metadata", "invalid_tool_calls", "tool_call_chunks", "chunk_position"}


def with_plain_messages(value: Any) -> Any:
    # Whoever has a message has loaded LangChain, which producers themselves never do.
    kind = getattr(sys.modules.get("langchain_core.messages.base"), "BaseMessage", None)
    try:
        return value if kind is None else _plain(value, kind)
    except RecursionError:
        return value  # The check of the input says what is wrong.


def _plain(value: Any, kind: type[Any]) -> Any:
    if isinstance(value, kind):
        fields = value.model_dump(exclude_defaults=True, exclude=_LEFT_OUT)
        role = value.type.removesuffix("MessageChunk").lower()
        return {"role": role, "content": value.content} | {
            name: field for name, field in fields.items() if field not in ({}, [], None)
        }
    if isinstance(value, dict):
        return {key: _plain(item, kind) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, kind) for item in value]
    return value
