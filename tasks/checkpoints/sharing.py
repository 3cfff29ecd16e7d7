"""Packs a value so that an object which it holds many times is stored, and read, only once."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any

import ormsgpack

from holdover.ledger.state.encoding import SHARED, SHARING

_SMALLEST_BYTES = 128
_SCALARS = frozenset([type(None), bool, int, float])

# While it is set, all that is packed goes through its `with_references` first.
current: ContextVar["_Sharing | None"] = ContextVar("sharing", default=None)


def pack_shared(value: Any, pack: Callable[[Any], bytes]) -> bytes:
    sharing = _Sharing(pack)
    token = current.set(sharing)
    try:
        body = pack(value)
        if not sharing.repeated:
            return body
        sharing.is_counting = False
        body = pack(value)
    finally:
        current.reset(token)
    return ormsgpack.packb(ormsgpack.Ext(SHARING, ormsgpack.packb([sharing.table, body])))


class _Sharing:
    """A first pass finds what is repeated, and a second puts references in its place."""

    def __init__(self, pack: Callable[[Any], bytes]) -> None:
        self._pack = pack
        self.is_counting = True
        # The objects are kept alive here, so that Python does not reuse their IDs.
        self._seen: dict[Hashable, Any] = {}
        self.repeated: set[Hashable] = set()
        self._stand_ins: dict[Hashable, Any] = {}
        self.table: list[bytes] = []

    def with_references(self, value: Any) -> Any:
        kind: type = type(value)
        is_text = kind is str or kind is bytes
        if kind in _SCALARS or (is_text and len(value) < _SMALLEST_BYTES):
            return value
        key: Hashable = (kind, value) if is_text else id(value)
        if self.is_counting:
            if key in self._seen:
                self.repeated.add(key)
                return None
            self._seen[key] = value
        elif key in self.repeated:
            if key not in self._stand_ins:
                # The value stands for itself while it is packed, which also ends a cycle.
                self._stand_ins[key] = value
                self._stand_ins[key] = self._stand_in(value)
            return self._stand_ins[key]
        return self._within(value)

    def _within(self, value: Any) -> Any:
        """Put references into a dict or a list.

        Other objects pass their contents to `pack` later.
        """
        if type(value) is dict:
            return {key: self.with_references(item) for key, item in value.items()}
        if type(value) is list:
            return [self.with_references(item) for item in value]
        return value

    def _stand_in(self, value: Any) -> Any:
        data = self._pack(value.copy() if type(value) in (dict, list) else value)
        if len(data) < _SMALLEST_BYTES:
            return self._within(value)
        self.table.append(data)
        return ormsgpack.Ext(SHARED, ormsgpack.packb(len(self.table) - 1))
