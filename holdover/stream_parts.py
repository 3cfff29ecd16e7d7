"""What `Client.stream` yields. Any part's `cursor` resumes the stream just after that part."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from holdover.errors import InvalidInput, shortened
from holdover.records import Event


@dataclass(frozen=True)
class TokenPart:
    """A piece of a model's reply, or a whole message that a node returned.

    Attributes:
        cursor: Pass it as `after` to continue the stream just after this part.
        reply_id: The same for all pieces of one message.
        text: The text of this piece.
        message: LangChain's message or chunk as JSON, without its empty fields.
        node: The node that it came from.
        namespace: The subgraphs around the node, outermost first, each as `NODE:TASK_ID`.
        metadata: LangGraph's metadata of the run. Only a reply's first piece has it.
    """

    cursor: str
    reply_id: str
    text: str
    message: dict[str, Any]
    node: str
    namespace: list[str]
    metadata: dict[str, Any] | None = None
    type: Literal["token"] = "token"

    @property
    def is_from_ai(self) -> bool:
        """Whether a model wrote this message, rather than a tool or a user."""
        return self.message.get("type") in ("ai", "AIMessageChunk")


@dataclass(frozen=True)
class DropPart:
    """A reply did not become part of the job. Remove its tokens from what you show.

    Attributes:
        cursor: Pass it as `after` to continue the stream just after this part.
        reply_id: The `reply_id` of the tokens to remove.
    """

    cursor: str
    reply_id: str
    type: Literal["drop"] = "drop"


@dataclass(frozen=True)
class CustomPart:
    """What a node or a tool gave to LangGraph's stream writer.

    Attributes:
        cursor: Pass it as `after` to continue the stream just after this part.
        data: The value, as JSON.
        namespace: The subgraphs around the node, outermost first, each as `NODE:TASK_ID`.
    """

    cursor: str
    data: Any
    namespace: list[str]
    type: Literal["custom"] = "custom"


@dataclass(frozen=True)
class UpdatePart:
    """What a node returned.

    Attributes:
        cursor: Pass it as `after` to continue the stream just after this part.
        node: The node's name.
        data: Its update of the state, as JSON.
        namespace: The subgraphs around the node, outermost first, each as `NODE:TASK_ID`.
    """

    cursor: str
    node: str
    data: Any
    namespace: list[str]
    type: Literal["update"] = "update"


@dataclass(frozen=True)
class OmittedPart:
    """Marks where parts were left out of the stream. The job itself lost nothing.

    Attributes:
        cursor: Pass it as `after` to continue the stream just after this part.
        reason: The limit that was passed.
    """

    cursor: str
    reason: Literal["too_large", "too_fast", "too_long", "not_serializable"]
    type: Literal["omitted"] = "omitted"


@dataclass(frozen=True)
class EventPart:
    """An event of the job's history.

    Attributes:
        cursor: Pass it as `after` to continue the stream just after this part.
        event: The event.
    """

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
    """A reader's position: its last event, and the attempt and number of its last other part."""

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
                f"{shortened(repr(text))} is not a cursor. Pass the `cursor` of the last part read."
            )
        return cls(*map(int, found.groups()))
