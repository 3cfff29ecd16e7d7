"""Finds LangChain's messages in plain JSON."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from holdover.digest import digest

_ROLES = {
    **dict.fromkeys(["ai", "assistant", "AIMessageChunk"], "assistant"),
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["system", "developer"], "system"),
    "tool": "tool",
}


@dataclass(frozen=True)
class Message:
    role: str
    fields: dict[str, Any]
    # The key of the state that it was written to.
    channel: str | None = None

    @property
    def tool_call_id(self) -> str:
        return str(self.fields.get("tool_call_id"))

    @property
    def text(self) -> str:
        return text_of(self.fields["content"])

    @property
    def other_blocks(self) -> list[Any]:
        """The blocks that are neither text nor tool calls, such as reasoning and images."""
        content = self.fields["content"]
        blocks = content if isinstance(content, list) else []
        plain = ("text", "tool_use", "tool_call", "function_call")
        return [each for each in blocks if isinstance(each, dict) and each.get("type") not in plain]

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        found = map(self.fields.get, ("tool_calls", "invalid_tool_calls"))
        calls = (each for listed in found if isinstance(listed, list) for each in listed)
        return [_tool_call(each) for each in calls if isinstance(each, dict)]

    @property
    def identity(self) -> str:
        """A digest that is the same for every copy of the message, and changes with an edit."""
        names = self.fields.get("id"), self.fields.get("tool_call_id")
        return digest(self.role, names, self.fields["content"], self.tool_calls)


def _tool_call(given: dict[str, Any]) -> dict[str, Any]:
    """Normalises a tool call from LangChain's or OpenAI's format."""
    name, arguments = given.get("name"), given.get("args")
    if isinstance(function := given.get("function"), dict):
        name, arguments = function.get("name"), function.get("arguments")
        with contextlib.suppress(ValueError, RecursionError):
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return {"id": str(given.get("id")), "tool": name and str(name), "arguments": arguments}


def message_in(value: Any, *, may_be_plain: bool = False) -> Message | None:
    """Reads a value as a message. A plain dictionary with a role needs `may_be_plain`."""
    if not isinstance(value, dict) or "content" not in value:
        return None
    role = _ROLES.get(str(value.get("role") or value.get("type")))
    return Message(role, value) if role and (may_be_plain or "additional_kwargs" in value) else None


def messages_in(value: Any, *, may_be_plain: bool = False) -> Iterator[Message]:
    if message := message_in(value, may_be_plain=may_be_plain):
        yield message
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from messages_in(each, may_be_plain=may_be_plain)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if isinstance(content, dict):
        return text_of(content.get("text")) if content.get("type") == "text" else ""
    return "" if content is None else str(content)
