"""LangGraph's serializer, without its trust in the classes that a stored row names."""

import dataclasses
import enum
import sys
from typing import Any, cast

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer, _create_msgpack_ext_hook
from pydantic import BaseModel


class _DataClasses:
    """The classes that a row may name: those that hold data, in modules that are loaded already."""

    def __contains__(self, reference: tuple[str, str]) -> bool:
        module, name = reference
        found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if not isinstance(found, type):
            return False
        is_named_tuple = issubclass(found, tuple) and hasattr(found, "_fields")
        is_model = issubclass(found, BaseModel | enum.Enum)
        return is_model or is_named_tuple or dataclasses.is_dataclass(found)


SERIALIZER = JsonPlusSerializer(
    __unpack_ext_hook__=_create_msgpack_ext_hook(cast(Any, _DataClasses()))
)
