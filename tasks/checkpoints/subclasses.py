"""Subclasses of built-ins, such as Counter, as their items and attributes.

They are rebuilt with the built-in's own methods, so a stored row runs no constructor.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from itertools import chain
from typing import Any

# A subclass is listed before its base, as the first match counts.
_BASES = (OrderedDict, defaultdict, dict, list, deque, set)
# These give the plain value, whatever the subclass has overridden.
_IMMUTABLE_BASES: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    bytes: bytes.__bytes__,
    int: int.__int__,
    float: float.__float__,
    tuple: lambda value: tuple(tuple.__iter__(value)),
    frozenset: lambda value: frozenset(frozenset.__iter__(value)),
}
_OWN_ITEMS = "items"


@lru_cache(1000)
def base_of(kind: type) -> Any:
    """Return the built-in that a class extends, if any.

    Enums and named tuples give None, as they are stored by their fields.
    """
    if issubclass(kind, Enum) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return None
    return next((base for base in (*_BASES, *_IMMUTABLE_BASES) if issubclass(kind, base)), None)


def as_plain(value: Any) -> Any:
    kind: type = type(value)
    base = base_of(kind)
    if base in _IMMUTABLE_BASES:
        return _IMMUTABLE_BASES[base](value)
    if issubclass(base, dict):
        return dict(base.items(value))
    items = base.__iter__(value)
    return deque(items, value.maxlen) if base is deque else base(items)


def take_apart(value: Any) -> list[Any]:
    """Return a value's items, attributes and slots.

    Raises TypeError for a class that keeps state of its own in C.
    """
    kind: type = type(value)
    base, plain = base_of(kind), as_plain(value)
    _new(kind, type(plain)())
    state: Any = object.__getstate__(value)
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    # This is the usual way to make keys readable as attributes.
    if getattr(value, "__dict__", None) is value:
        attributes = _OWN_ITEMS
    # In a list, keys too keep their types.
    items = list(chain.from_iterable(plain.items())) if issubclass(base, dict) else plain
    return [items, attributes, slots]


def put_together(kind: type, items: Any, attributes: Any, slots: Any) -> Any:
    base, value = base_of(kind), _new(kind, items)
    if issubclass(base, dict):
        for key, item in zip(items[::2], items[1::2], strict=True):
            base.__setitem__(value, key, item)
    elif base is deque:
        deque.__init__(value, (), items.maxlen)
        deque.extend(value, items)
    elif base not in _IMMUTABLE_BASES:
        base.__init__(value, items)
    if attributes == _OWN_ITEMS:
        object.__setattr__(value, "__dict__", value)
    elif attributes:
        vars(value).update(attributes)
    for name, item in (slots or {}).items():
        object.__setattr__(value, name, item)
    return value


def _new(kind: type, items: Any) -> Any:
    base = base_of(kind)
    return base.__new__(kind, items) if base in _IMMUTABLE_BASES else base.__new__(kind)
