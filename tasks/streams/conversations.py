"""A state's lists of messages as JSON. A message is written out once, and again if it changes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cachetools import LRUCache
from langchain_core.messages import BaseMessage
from pydantic_core import to_json

from holdover.tasks.streams.secrets import Secrets

_MOST_LISTS = 16


class _Written(NamedTuple):
    # The message is kept alive here, so that Python does not reuse its ID.
    message: BaseMessage
    # The fields are copied, as a node may change a message in place.
    fields: dict[str, Any]
    text: str


class Conversations:
    """Caches the JSON of the latest version of each list of messages. It is not thread-safe."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._lists = LRUCache[str, dict[int, _Written]](_MOST_LISTS)

    def text_of(self, place: str, messages: Sequence[BaseMessage]) -> str:
        """Return the messages as JSON, without secrets. Raises PydanticSerializationError."""
        before, now, texts = self._lists.get(place, {}), {}, []
        for message in messages:
            written, fields = before.get(id(message)), message.__dict__
            if extra := message.__pydantic_extra__:
                fields = fields | extra
            if written is None or written.fields != fields:
                text = to_json(message, inf_nan_mode="null", bytes_mode="base64").decode()
                written = _Written(message, _copy(fields), self._secrets.redact_json(text))
            now[id(message)] = written
            texts.append(written.text)
        self._lists[place] = now
        return f"[{','.join(texts)}]"


def _copy(value: Any) -> Any:
    """Copy a value for later comparison.

    Strings are shared, which makes comparing them quick. A value that is not plain JSON becomes one
    that equals nothing.
    """
    if type(value) is dict:
        return {key: _copy(each) for key, each in value.items()}
    if type(value) is list:
        return [_copy(each) for each in value]
    return value if value is None or isinstance(value, str | int | float) else object()
