"""What one attempt streams, and which replies its readers must take back.

A task whose result was stored never starts again. So when a task starts, what it said in an
earlier run is void, unless that is a kept reply or came from a tool whose result is on record.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from langchain_core.messages import BaseMessage, BaseMessageChunk

from holdover.tasks.endings.results import plain
from holdover.tasks.replay.paths import without_labels
from holdover.tasks.streams.buffer import Buffer
from holdover.tasks.streams.modes import Modes
from holdover.tasks.streams.secrets import ChunkFilter, Secrets

# This is about the size of a token's part without its text.
_TOKEN_CHARACTERS = 200
# A longer text is sent in pieces. As JSON, a character can take twelve.
_LONGEST_TEXT = 2**14
_TEXT_FIELDS = {"type", "id", "content"}
# LangChain derives these from a chunk's `tool_call_chunks`.
_DERIVED = {"tool_calls", "invalid_tool_calls"}


@dataclass
class Origin:
    """Where a reply came from. It is stored for later attempts."""

    # The innermost task that has the same name in each attempt.
    task: str
    # The arguments of `Replies.is_kept`, for a model's reply.
    model_call: list[Any] | None = None
    # The calls of the local tools around it.
    call_ids: list[str] = field(default_factory=list)
    message_ids: list[str] = field(default_factory=list)
    # Operators alone get what is no part of the conversation. If it joins the conversation later,
    # it is sent again, to the user alone.
    only_for: Literal["operators", "user"] | None = None


@dataclass
class Reply:
    origin: Origin
    namespace: list[str]
    metadata: Mapping[str, Any]
    filter: ChunkFilter
    # The ID is assigned when the reply's first part is added.
    reply_id: str | None = None


class Recorder:
    """Records parts from any thread.

    A value that cannot be serialized is omitted, and never raises.
    """

    def __init__(
        self,
        buffer: Buffer,
        secrets: Secrets,
        attempt: int,
        notes: Mapping[str, Any],
        modes: Modes | None,
    ) -> None:
        # Set for a run of the Agent Server's API.
        self.modes = modes
        self._buffer, self._secrets, self._attempt = buffer, secrets, attempt
        self._replies = 0
        # The replies that readers hold, by task and ID.
        self._standing = defaultdict[str, dict[str, Origin]](dict)
        for reply_id, note in notes.items():
            self._standing[note["task"]][reply_id] = Origin(**note)

    def message_ids(self) -> set[str]:
        return {name for origin in self._origins() for name in origin.message_ids}

    def withheld_ids(self) -> set[str]:
        """Return the IDs of the messages that operators were sent and the user was not."""
        withheld, shown = set[str](), set[str]()
        for origin in self._origins():
            (withheld if origin.only_for == "operators" else shown).update(origin.message_ids)
        return withheld - shown

    def custom(self, namespace: Iterable[str], data: Any) -> None:
        with self._buffer.harmless():
            self._add({"type": "custom", "namespace": without_labels(namespace)}, data)

    def update(self, namespace: Iterable[str], node: str, data: Any) -> None:
        with self._buffer.harmless():
            self._add(
                {"type": "update", "namespace": without_labels(namespace), "node": node}, data
            )

    def begin(self, origin: Origin, namespace: Iterable[str], metadata: Mapping[str, Any]) -> Reply:
        return Reply(origin, without_labels(namespace), metadata, ChunkFilter(self._secrets))

    def say(self, reply: Reply, message: BaseMessage) -> None:
        with self._buffer.harmless():
            if message.id and message.id not in reply.origin.message_ids[-1:]:
                reply.origin.message_ids = [*reply.origin.message_ids[:1], message.id]
                self._note(reply)
            fields = _fields_of(message)
            if isinstance(message, BaseMessageChunk):
                self._tokens(reply, reply.filter.passing(fields))
            else:
                self._tokens(reply, [self._secrets.redact(fields)])

    def end(self, reply: Reply) -> None:
        with self._buffer.harmless():
            self._tokens(reply, reply.filter.rest())

    def drop(self, reply: Reply) -> None:
        if reply.reply_id:
            self._drop(reply.origin.task, reply.reply_id)

    def start_task(self, task: str, stays: Callable[[Origin], bool]) -> set[str]:
        """Drop the replies from the task's earlier runs, and return their messages' IDs."""
        earlier = list(self._standing.get(task, {}).items())
        void = {reply_id: origin for reply_id, origin in earlier if not stays(origin)}
        for reply_id in void:
            self._drop(task, reply_id)
        for_all = (origin for origin in void.values() if origin.only_for != "user")
        return {name for origin in for_all for name in origin.message_ids}

    def close(self) -> None:
        self._buffer.close()

    def _origins(self) -> list[Origin]:
        with self._buffer.lock:
            return [each for replies in list(self._standing.values()) for each in replies.values()]

    def _drop(self, task: str, reply_id: str) -> None:
        with self._buffer.lock:
            if origin := self._standing[task].pop(reply_id, None):
                self._buffer.note(reply_id, None)
                self._buffer.add_regardless(
                    {"type": "drop", "reply_id": reply_id, **_audience(origin)}
                )

    def _note(self, reply: Reply) -> None:
        if reply.reply_id:
            self._buffer.note(reply.reply_id, asdict(reply.origin))

    def _tokens(self, reply: Reply, messages: list[dict[str, Any]]) -> None:
        # A run's texts are not split, as the Agent Server's clients replace a whole message with
        # the next one that has its ID.
        if not self.modes:
            messages = [piece for each in messages for piece in _pieces(each)]
        for message in messages:
            part = {
                "type": "token",
                "message": message,
                "node": reply.metadata.get("langgraph_node", ""),
                "namespace": reply.namespace,
                **_audience(reply.origin),
            }
            with self._buffer.lock:  # The note goes into the batch of the first part.
                if reply.reply_id is None:
                    self._replies += 1
                    reply.reply_id = f"{self._attempt}.{self._replies}"
                    self._standing[reply.origin.task][reply.reply_id] = reply.origin
                    self._note(reply)
                    part["metadata"] = self._secrets.redact(plain(dict(reply.metadata)))
                elif reply.reply_id not in self._standing[reply.origin.task]:
                    # The reply was dropped, but the thread that produces it is still running.
                    return
                part["reply_id"] = reply.reply_id
                self._buffer.add(part, _size_of(part))

    def _add(self, part: dict[str, Any], data: Any) -> None:
        part["data"] = self._secrets.redact(plain(data))
        self._buffer.add(part, len(json.dumps(part)))


def _audience(origin: Origin) -> dict[str, str]:
    return {"only_for": origin.only_for} if origin.only_for else {}


def _fields_of(message: BaseMessage) -> dict[str, Any]:
    left_out = _DERIVED if isinstance(message, BaseMessageChunk) else ()
    fields = {
        name: value for name, value in vars(message).items() if value and name not in left_out
    }
    fields["content"] = message.content
    return {name: value if type(value) is str else plain(value) for name, value in fields.items()}


def _pieces(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    text = message["content"]
    if not isinstance(text, str) or len(text) <= _LONGEST_TEXT:
        yield message
        return
    *starts, last = range(0, len(text), _LONGEST_TEXT)
    bare = {name: message[name] for name in ("type", "id", "role") if name in message}
    for start in starts:
        yield bare | {"content": text[start : start + _LONGEST_TEXT]}
    yield message | {"content": text[last:]}


def _size_of(token: dict[str, Any]) -> int:
    message = token["message"]
    is_text = message.keys() <= _TEXT_FIELDS and isinstance(message["content"], str)
    if is_text and "metadata" not in token and message["content"].isascii():
        # Most tokens are plain ASCII, and this saves serializing them.
        return _TOKEN_CHARACTERS + len(message["content"])
    return len(json.dumps(token))
