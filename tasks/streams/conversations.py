"""A state's lists of messages as JSON. A message is written out once, and again if it changes."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from cachetools import LRUCache
from langchain_core.messages import BaseMessage
from pydantic_core import to_json

from holdover.tasks.streams.secrets import Secrets

_MOST_LISTS = 16


class _Written(NamedTuple):
    # Held, so that its ID is not used again.
    message: BaseMessage
    # A copy, as a node may change a message in place.
    fields: dict[str, Any]
    text: str


class Conversations:
    """For one thread at a time. It remembers only the latest version of each list."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._lists = LRUCache[str, dict[int, _Written]](_MOST_LISTS)

    def text_of(self, place: str, messages: Sequence[BaseMessage]) -> str:
        """Without secrets. Raises PydanticSerializationError."""
        before, now, texts = self._lists.get(place, {}), {}, []
        for message in messages:
            written = before.get(id(message))
            if written is None or written.fields != _fields_of(message):
                text = to_json(message, inf_nan_mode="null", bytes_mode="base64").decode()
                written = _Written(message, json.loads(text), self._secrets.redact_json(text))
            now[id(message)] = written
            texts.append(written.text)
        self._lists[place] = now
        return f"[{','.join(texts)}]"


def _fields_of(message: BaseMessage) -> dict[str, Any]:
    extra = message.__pydantic_extra__
    return message.__dict__ | extra if extra else message.__dict__
