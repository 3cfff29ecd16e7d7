"""The codes under which a graph's objects are stored, and how to read them with no class at hand.

Nothing is imported or constructed, so a reader needs neither LangChain nor the user's code.
"""

import base64
import math
import uuid
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import PurePath
from typing import Any

import ormsgpack

# These are stored, so they must never change. LangGraph's own begin at 0.
INTEGER, INSTANCE, DUMPED_MODEL, SEND, DEQUE = range(100, 105)
COLLECTIONS: dict[int, type] = {105: tuple, 106: set, 107: frozenset}
SUBCLASS, PLAIN = 108, 109
# A whole value with a table of the objects that it repeats, and a reference to one of these.
SHARING, SHARED = 110, 111
# A dict with keys that msgpack would change, as a list of keys and values in turn.
KEYED_DICT = 112
_LANGGRAPHS_ARRAY, _LANGGRAPHS_SNAPSHOT = 6, 7


def as_json(data: bytes) -> Any:
    """An object becomes its fields, and any other value that JSON lacks becomes text."""
    return _strict(Unpacker(_fields_of)(data))


class Unpacker:
    """Reads one value. `restore` gets each extension's code and bytes, and this unpacker."""

    def __init__(self, restore: Callable[[int, bytes, "Unpacker"], Any]) -> None:
        self._restore = restore
        self._shared: list[Any] = []

    def __call__(self, data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=self._extension, option=ormsgpack.OPT_NON_STR_KEYS)

    def _extension(self, code: int, body: bytes) -> Any:
        if code == SHARED:
            return self._shared[self(body)]
        if code != SHARING:
            return self._restore(code, body, self)
        table, whole = self(body)
        for data in table:  # An entry refers only to earlier ones.
            self._shared.append(self(data))
        return self(whole)


def _fields_of(code: int, body: bytes, unpack: Unpacker) -> Any:
    stored = unpack(body)
    if code == INTEGER:
        return int(stored, 16) if len(stored) < 100 else stored
    if code in COLLECTIONS or code in (PLAIN, _LANGGRAPHS_SNAPSHOT):
        return _hashable(stored)
    if code == SEND:
        return {"node": stored[0], "arg": stored[1]}
    if code == DEQUE:
        return stored[0]
    if code == SUBCLASS:
        _, _, is_mapping, items, *_ = stored
        return _dict_of(items) if is_mapping else items
    if code == KEYED_DICT:
        return _dict_of(stored)
    if code == _LANGGRAPHS_ARRAY:
        return f"<an array of shape {stored[1]}>"
    return _of_class(*stored[:3]) if len(stored) >= 3 else stored


def _dict_of(items: list[Any]) -> dict[str, Any]:
    return dict(zip(map(_key, items[::2]), items[1::2], strict=True))


def _hashable(value: Any) -> Any:
    """A list becomes a tuple, as the value may be a dict's key."""
    return tuple(value) if isinstance(value, list) else value


def _of_class(module: str, name: str, contents: Any) -> Any:
    match module.partition(".")[0], name:
        case "pydantic", "SecretStr" | "SecretBytes":
            return "**********"
        case "uuid", "UUID":
            return str(uuid.UUID(contents))
        case "datetime", "date":
            return date(*contents).isoformat()
        case "datetime", "timedelta":
            return str(timedelta(*contents))
        case "pathlib", _:
            return str(PurePath(*contents))
    return contents


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {_key(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _key(key: Any) -> str:
    return key if isinstance(key, str) else str(key)
