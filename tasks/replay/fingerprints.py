"""Hashes values to digits that are the same in any process. The digits are stored in paths."""

import dataclasses
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from holdover.digest import digest

DIGITS = 12

_SHOWN_BY_TEXT = (bytes, date, time, timedelta, Decimal, Enum, PurePath, UUID)


def fingerprint(*values: Any) -> str:
    return f"{int(digest(_essence(values)), 16) % 10**DIGITS:0{DIGITS}}"


def _essence(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, BaseMessage):  # A message's ID is left out, as each run makes a new one.
        return [value.type, _essence(value.content), _essence(getattr(value, "tool_calls", None))]
    if isinstance(value, BaseModel):
        return _essence(dict(value))
    if dataclasses.is_dataclass(value):
        return _essence({f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)})
    if isinstance(value, Mapping):
        return {str(key): _essence(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_essence(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(_essence(item)) for item in value)
    return str(value) if isinstance(value, _SHOWN_BY_TEXT) else type(value).__qualname__
