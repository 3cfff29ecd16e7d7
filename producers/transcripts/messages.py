"""Finds LangChain's messages in plain JSON."""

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

    @property
    def text(self) -> str:
        return text_of(self.fields["content"])

    @property
    def other_blocks(self) -> list[Any]:
        """Such as reasoning and images. A provider's own form of a tool call is left out."""
        content = self.fields["content"]
        blocks = content if isinstance(content, list) else []
        plain = ("text", "tool_use", "tool_call", "function_call")
        return [each for each in blocks if isinstance(each, dict) and each.get("type") not in plain]

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        found = [self.fields.get(key) or [] for key in ("tool_calls", "invalid_tool_calls")]
        return [
            {"id": each.get("id"), "tool": each.get("name"), "arguments": each.get("args")}
            for calls in found
            for each in calls
            if isinstance(each, dict)
        ]

    @property
    def identity(self) -> str:
        """The same wherever it is copied to. An edited message is another."""
        names = self.fields.get("id"), self.fields.get("tool_call_id")
        return digest(self.role, names, self.fields["content"], self.tool_calls)


def message_in(value: Any, *, may_be_plain: bool = False) -> Message | None:
    """A plain dictionary with a role counts only where messages are expected."""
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
        return str(content.get("text", "")) if content.get("type") == "text" else ""
    return "" if content is None else str(content)
