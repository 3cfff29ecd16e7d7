"""Packs dicts so that their keys keep their types.

ormsgpack has no hook for keys. It writes an enum, a UUID or a date as plain text, and refuses a
Decimal. So a dict with such a key is stored as a list of keys and values.
"""

from collections.abc import Callable
from contextvars import ContextVar
from itertools import chain
from typing import Any

import ormsgpack

from holdover.ledger.state.encoding import KEYED_DICT

_NATIVE_KEYS = frozenset([str, bytes, float, bool, type(None)])
_NATIVE_INTEGERS = range(-(2**63), 2**64)

# Set during a second try. Nested objects then skip their own first try, which would double the
# work at each level.
_is_second_try = ContextVar("is_second_try", default=False)


def pack(value: Any, default: Callable[[Any], Any], option: int) -> bytes:
    """As `ormsgpack.packb`. Only a value that has a key other than a string is walked in Python."""
    if not _is_second_try.get():
        try:
            return ormsgpack.packb(value, default, option & ~ormsgpack.OPT_NON_STR_KEYS)
        except ormsgpack.MsgpackEncodeError:
            pass  # If a key was not the cause, the second try raises the error again.

    def packb(part: Any) -> bytes:
        return ormsgpack.packb(part, default, option | ormsgpack.OPT_NON_STR_KEYS)

    token = _is_second_try.set(True)
    try:
        return packb(_with_keyed_dicts(value, packb))
    except RecursionError:
        raise ormsgpack.MsgpackEncodeError("It contains itself, or is nested too deeply.") from None
    finally:
        _is_second_try.reset(token)


def _with_keyed_dicts(value: Any, packb: Callable[[Any], bytes]) -> Any:
    """Other containers are not entered here, as `default` packs their contents."""
    if type(value) is list:
        return [_with_keyed_dicts(item, packb) for item in value]
    if type(value) is not dict:
        return value
    items = {key: _with_keyed_dicts(item, packb) for key, item in value.items()}
    if all(map(_is_native, items)):
        return items
    return ormsgpack.Ext(KEYED_DICT, packb(list(chain.from_iterable(items.items()))))


def _is_native(key: Any) -> bool:
    return type(key) in _NATIVE_KEYS or (type(key) is int and key in _NATIVE_INTEGERS)
