"""A graph's state as msgpack. Plain values of the standard library are left to LangGraph.

LangGraph's own serializer calls any class that a row names, flattens the objects within a Pydantic
model, and refuses integers past 64 bits.
"""

import dataclasses
from collections import defaultdict, deque
from contextvars import ContextVar
from enum import Enum
from functools import cache, lru_cache
from typing import Any

import ormsgpack
from langgraph.types import Send
from pydantic import BaseModel

from holdover.ledger.state.deltas import OCCASIONAL
from holdover.ledger.state.encoding import (
    COLLECTIONS,
    DEQUE,
    DUMPED_MODEL,
    INSTANCE,
    INTEGER,
    KEYED_DICT,
    PLAIN,
    SEND,
    SUBCLASS,
    Unpacker,
)
from holdover.tasks.checkpoints import default_factories, dict_keys, sharing, subclasses
from holdover.tasks.checkpoints.classes import find_class, is_data_class
from holdover.tasks.internals.langgraph import (
    MSGPACK_OPTIONS,
    DeltaSnapshot,
    TranscriptWrite,
    pack_extension,
    unpack_extension,
)
from holdover.telemetry.log import log

_CODES = {kind: code for code, kind in COLLECTIONS.items()}
_OPTIONS = MSGPACK_OPTIONS | ormsgpack.OPT_PASSTHROUGH_BIG_INT | ormsgpack.OPT_PASSTHROUGH_TUPLE
_OPTIONS |= ormsgpack.OPT_PASSTHROUGH_SUBCLASS
# A list of this many Sends is searched for shared objects. Fewer are not worth the time.
MANY_SENDS = 8
# The subclasses that are being packed, by ID. An attribute may lead back to one of them.
_packing: ContextVar[tuple[int, ...]] = ContextVar("packing", default=())


class Serializer:
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            if type(obj) is DeltaSnapshot:
                return OCCASIONAL, _pack(obj.value)
            if type(obj) is list and len(obj) >= MANY_SENDS and type(obj[0]) is Send:
                return "msgpack", sharing.pack_shared(obj, _pack)
            return "msgpack", _pack(obj)
        except ormsgpack.MsgpackEncodeError as error:
            raise TypeError(f"The graph's state cannot be stored. {error}") from error

    def dumps_frame(self, frame: Any) -> tuple[str, bytes]:
        """Pack LangGraph's own part of a checkpoint, whose keys are the names of nodes.

        A name may be an enum's member. It is stored as text, so that the checkpoint still opens
        after a deploy has removed the node.
        """
        return "msgpack", ormsgpack.packb(frame, _extension, _OPTIONS)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        # Errors are collected here, because msgpack would replace them with one of its own.
        refusals: list[Exception] = []
        find = cache(find_class)

        def restore(code: int, body: bytes, unpack: Unpacker) -> Any:
            if code < INTEGER:
                return unpack_extension(code, body)
            try:
                return _restore(code, unpack(body), find)
            except Exception as error:
                refusals.append(error)

        value = Unpacker(restore)(data[1])
        if refusals:
            raise refusals[0]
        return DeltaSnapshot(value) if data[0] == OCCASIONAL else value


SERIALIZER = Serializer()


def _pack(value: Any) -> bytes:
    if shared := sharing.current.get():
        value = shared.with_references(value)
    return dict_keys.pack(value, _extension, _OPTIONS)


def _extension(value: Any) -> Any:
    kind: type = type(value)
    # Models come first, as a conversation is packed at every step.
    if (fields := _stored_fields(kind)) is not None:
        return _instance(value, _model_contents(value, fields))
    if kind is int:
        return ormsgpack.Ext(INTEGER, _pack(hex(value)))
    if kind is Send:
        return ormsgpack.Ext(SEND, _pack([value.node, value.arg, value.timeout]))
    if kind in _CODES:
        return ormsgpack.Ext(_CODES[kind], _pack(list(value)))
    if kind is deque:
        return ormsgpack.Ext(DEQUE, _pack([list(value), value.maxlen]))
    if subclasses.base_of(kind):
        return _subclass(value)
    # LangGraph packs a TranscriptWrite in a way of its own.
    if not is_data_class(kind) or kind is TranscriptWrite:
        return pack_extension(value)
    return _instance(value, _contents(value))


def _instance(value: Any, contents: Any) -> ormsgpack.Ext:
    kind = type(value)
    try:
        return ormsgpack.Ext(INSTANCE, _pack([kind.__module__, kind.__qualname__, contents]))
    except ormsgpack.MsgpackEncodeError:
        if not isinstance(value, BaseModel):
            raise
        # A field holds something that only the model's own serializer knows.
        dumped = value.model_dump(by_alias=True)
        return ormsgpack.Ext(DUMPED_MODEL, _pack([kind.__module__, kind.__qualname__, dumped]))


def _subclass(value: Any) -> Any:
    kind: type = type(value)
    if id(value) in _packing.get():
        raise TypeError(f"A {kind.__qualname__} holds itself.")
    token = _packing.set((*_packing.get(), id(value)))
    try:
        factory = value.default_factory if isinstance(value, defaultdict) else None
        parts = [
            isinstance(value, dict),
            *subclasses.take_apart(value),
            default_factories.describe(factory),
        ]
        return ormsgpack.Ext(SUBCLASS, _pack([kind.__module__, kind.__qualname__, *parts]))
    except TypeError:  # The attributes cannot be stored, but the items may be.
        plain = ormsgpack.Ext(PLAIN, _pack(subclasses.as_plain(value)))
        _warn_of_plain(kind)
        return plain
    finally:
        _packing.reset(token)


@lru_cache(100)
def _warn_of_plain(kind: type) -> None:
    log.warning("a value is stored as a plain one, as its attributes cannot be", kind=repr(kind))


def _model_contents(model: BaseModel, fields: list[str]) -> dict[str, Any]:
    kept = model.__dict__
    if list(kept) != fields:
        kept = {name: kept[name] for name in fields if name in kept}
    return kept | extra if (extra := model.__pydantic_extra__) else kept


def _contents(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@lru_cache(1000)
def _stored_fields(kind: type) -> list[str] | None:
    """Return the fields to store of a Pydantic model, or None for any other class."""
    if not issubclass(kind, BaseModel) or subclasses.base_of(kind):
        return None
    return [name for name, field in kind.model_fields.items() if not field.exclude]


def _restore(code: int, stored: Any, find: Any) -> Any:
    if code == INTEGER:
        return int(stored, 16)
    if code == SEND:
        return Send(stored[0], stored[1], timeout=stored[2])
    if code in COLLECTIONS:
        return COLLECTIONS[code](stored)
    if code == DEQUE:
        return deque(*stored)
    if code == KEYED_DICT:
        return dict(zip(stored[::2], stored[1::2], strict=True))
    if code == PLAIN:
        return stored
    if code == SUBCLASS:
        module, name, _, *parts, factory = stored
        value = subclasses.put_together(find(module, name, subclasses.base_of), *parts)
        if isinstance(value, defaultdict):
            object.__setattr__(value, "default_factory", default_factories.restore(factory, find))
        return value
    module, name, contents = stored
    kind = find(module, name)
    if code == DUMPED_MODEL:
        return kind.model_validate(contents)
    if issubclass(kind, BaseModel):
        return _model(kind, contents)
    if issubclass(kind, Enum):
        return kind(contents)
    if issubclass(kind, tuple):
        return kind(**contents)
    given = [field.name for field in dataclasses.fields(kind) if field.init]
    value = kind(**{name: contents[name] for name in given if name in contents})
    # The stored values have been through __post_init__ once, so its changes are undone.
    for name, item in contents.items():
        object.__setattr__(value, name, item)
    return value


def _model(kind: type[BaseModel], contents: dict[str, Any]) -> BaseModel:
    fields = kind.__pydantic_fields__
    contents = dict(contents)  # Other objects may share the given dict.
    stored = {name: contents.pop(name) for name in fields if name in contents}
    if kind.__private_attributes__ or len(stored) < len(fields):
        # What was not stored comes from defaults and validators.
        given = stored["root"] if kind.__pydantic_root_model__ else stored | contents
        model = kind.model_validate(given, by_alias=False, by_name=True)
        model.__dict__.update(stored)
        return model
    model = kind.__new__(kind)
    extra = contents if kind.model_config.get("extra") == "allow" else None
    model.__setstate__(
        {"__dict__": stored, "__pydantic_fields_set__": set(stored), "__pydantic_extra__": extra}
        | {"__pydantic_private__": None}
    )
    return model
