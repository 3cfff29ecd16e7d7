"""What `Client.stream` yields. Any part's `cursor` resumes the stream just after that part."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from holdover.errors import InvalidInput, shortened
from holdover.records import Event


@dataclass(frozen=True)
class TokenPart:
    """A piece of a model's reply, or a whole message that a node returned."""

    cursor: str
    # The same for all pieces of one message.
    reply_id: str
    text: str
    # LangChain's message or chunk as JSON, without its empty fields.
    message: dict[str, Any]
    node: str
    # The subgraphs around the node, outermost first, each as NODE:TASK_ID.
    namespace: list[str]
    # LangGraph's metadata of the run. Only a reply's first piece has it.
    metadata: dict[str, Any] | None = None
    type: Literal["token"] = "token"

    @property
    def is_from_ai(self) -> bool:
        return self.message.get("type") in ("ai", "AIMessageChunk")


@dataclass(frozen=True)
class DropPart:
    """This reply did not become part of the job. Take back its tokens."""

    cursor: str
    reply_id: str
    type: Literal["drop"] = "drop"


@dataclass(frozen=True)
class CustomPart:
    """What a node or a tool gave to LangGraph's stream writer."""

    cursor: str
    data: Any
    namespace: list[str]
    type: Literal["custom"] = "custom"


@dataclass(frozen=True)
class UpdatePart:
    """What a node returned."""

    cursor: str
    node: str
    data: Any
    namespace: list[str]
    type: Literal["update"] = "update"


@dataclass(frozen=True)
class OmittedPart:
    """Stands where tokens, custom events or updates were left out. The job itself lost nothing."""

    cursor: str
    reason: Literal["too_large", "too_fast", "too_long", "not_serializable"]
    type: Literal["omitted"] = "omitted"


@dataclass(frozen=True)
class EventPart:
    """An event of the operation's history."""

    cursor: str
    event: Event
    type: Literal["event"] = "event"


StreamPart = TokenPart | DropPart | CustomPart | UpdatePart | OmittedPart | EventPart

PART_TYPES: Mapping[str, type[StreamPart]] = {
    kind.type: kind
    for kind in (TokenPart, DropPart, CustomPart, UpdatePart, OmittedPart, EventPart)
}

_CURSOR = re.compile(r"([0-9]{1,9})-([0-9]{1,9})-([0-9]{1,9})")


class Cursor(NamedTuple):
    """The last event that a reader has had, and the last of an attempt's own parts."""

    event: int = 0
    attempt: int = 0
    part: int = 0

    def __str__(self) -> str:
        return f"{self.event}-{self.attempt}-{self.part}"

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if text is None:
            return cls()
        if not (isinstance(text, str) and (found := _CURSOR.fullmatch(text))):
            raise InvalidInput(
                f"{shortened(repr(text))} is no cursor. Pass the `cursor` of the last part read."
            )
        return cls(*map(int, found.groups()))
