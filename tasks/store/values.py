"""An item's value: whole, as the ledger keeps it, and as JSON, for filters and embeddings."""

from collections.abc import Mapping
from datetime import date, time
from enum import Enum
from typing import Any

from pydantic_core import to_jsonable_python

from holdover.ledger.store.filters import terms_of
from holdover.ledger.store.items import Content, Indexed, StoredItem
from holdover.tasks.checkpoints.serializer import SERIALIZER


def content_of(value: Mapping[str, Any], indexed: Indexed, ttl_minutes: float | None) -> Content:
    data = SERIALIZER.dumps_typed(dict(value))[1]
    ttl_seconds = None if ttl_minutes is None else float(ttl_minutes) * 60
    return Content(data, terms_of(as_json(value)), indexed, ttl_seconds)


def value_of(item: StoredItem) -> dict[str, Any]:
    value: dict[str, Any] = SERIALIZER.loads_typed(("msgpack", item.value))
    return value


def as_json(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Enum):
        return as_json(value.value)
    if isinstance(value, Mapping):
        return {str(as_json(name)): as_json(field) for name, field in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(as_json, value), key=repr)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float):
        return float(value)
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)
