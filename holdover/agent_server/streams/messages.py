"""A run's tokens as the modes `messages-tuple` and `messages` give them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessageChunk, message_chunk_to_message

from holdover.agent_server.streams.parts import Part
from holdover.tasks.endings.results import plain

Json = dict[str, Any]

# A token is stored without its empty fields.
_EMPTY: Json = {"additional_kwargs": {}, "response_metadata": {}, "name": None, "id": None}
_EMPTY_AI: Json = _EMPTY | {"tool_calls": [], "invalid_tool_calls": [], "usage_metadata": None}
_EMPTY_BY_TYPE = {
    "ai": _EMPTY_AI,
    "AIMessageChunk": _EMPTY_AI | {"tool_call_chunks": [], "chunk_position": None},
    "tool": _EMPTY | {"tool_call_id": "", "artifact": None},
}


@dataclass
class _Reply:
    namespace: list[str]
    metadata: Json
    message_ids: list[str] = field(default_factory=list)
    so_far: AIMessageChunk | None = None


class Messages:
    """Translates tokens into an event's name, namespace and data. Only tuples have a namespace."""

    def __init__(self, *, as_tuples: bool) -> None:
        self._as_tuples = as_tuples
        self._replies: dict[str, _Reply] = {}

    def token(self, part: Part) -> Iterator[tuple[str, list[str], Any]]:
        message, is_first = part["message"], part["reply_id"] not in self._replies
        if is_first:
            self._replies[part["reply_id"]] = _Reply(part["namespace"], part.get("metadata", {}))
        reply = self._replies[part["reply_id"]]
        if (name := message.get("id")) and name not in reply.message_ids:
            reply.message_ids.append(name)
        if self._as_tuples:
            yield "messages", reply.namespace, [_whole(message), reply.metadata]
            return
        if is_first:
            yield "messages/metadata", [], {name: {"metadata": reply.metadata}}
        if message["type"] != "AIMessageChunk":
            yield "messages/complete", [], [_whole(message)]
            return
        chunk = AIMessageChunk(**message)
        reply.so_far = chunk if reply.so_far is None else reply.so_far + chunk
        yield "messages/partial", [], [plain(message_chunk_to_message(reply.so_far))]

    def drop(self, part: Part) -> Iterator[tuple[str, list[str], Any]]:
        """Take a reply back as a node would, with a `RemoveMessage`."""
        if reply := self._replies.pop(part["reply_id"], None):
            for name in reply.message_ids:
                removal = _whole({"type": "remove", "content": "", "id": name})
                if self._as_tuples:
                    yield "messages", reply.namespace, [removal, reply.metadata]
                else:
                    yield "messages/complete", [], [removal]


def _whole(message: Json) -> Json:
    if message["type"] == "AIMessageChunk" and message.get("tool_call_chunks"):
        return dict(plain(AIMessageChunk(**message)))  # LangChain derives its `tool_calls`.
    return _EMPTY_BY_TYPE.get(message["type"], _EMPTY) | message
