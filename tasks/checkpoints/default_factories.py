"""Stores a defaultdict's factory as a class or a constant, since a row may name no function."""

import builtins
import collections
import copy
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from holdover.errors import HoldoverError
from holdover.tasks.checkpoints.classes import is_data_class
from holdover.tasks.checkpoints.subclasses import base_of

_SCALARS = (bool, bytes, float, int, str, Decimal)
_COLLECTIONS = (dict, frozenset, list, set, tuple, Counter, OrderedDict, defaultdict, deque)
_BUILT_IN = {kind.__name__: kind for kind in (*_SCALARS, *_COLLECTIONS)}


@dataclass(frozen=True)
class _Constant:
    value: Any

    def __call__(self) -> Any:
        return copy.deepcopy(self.value)


@dataclass(frozen=True)
class _Lost:
    name: str

    def __call__(self) -> Any:
        raise HoldoverError(
            f"A defaultdict in the job's state lacks a key, and its factory {self.name} could not "
            "be stored. Use a data class or a function with a constant result, or set the key."
        )


def _tree() -> defaultdict[Any, Any]:
    return defaultdict(_tree)


def describe(factory: Any) -> list[Any] | None:
    """Return the factory as a list whose first item is a tag.

    Tags are stored, so they must never change.
    """
    if factory is None:
        return None
    if factory in _BUILT_IN.values():
        return ["built-in", factory.__name__]
    if isinstance(factory, type) and _holds_data(factory):
        return ["class", factory.__module__, factory.__qualname__]
    if isinstance(factory, _Constant):
        return ["constant", factory.value]
    if isinstance(factory, _Lost):
        return ["lost", factory.name]
    if _is_constant(factory, (), may_recur=True):
        result = factory()
        if type(result) is defaultdict and not result and result.default_factory is factory:
            return ["tree"]
        if _is_constant(factory, ()):
            return ["constant", result]
    return ["lost", getattr(factory, "__qualname__", type(factory).__qualname__)]


def restore(stored: list[Any] | None, find_class: Callable[..., type]) -> Any:
    match stored:
        case ["built-in", name]:
            return _BUILT_IN[name]
        case ["class", module, name]:
            return find_class(module, name, _holds_data)
        case ["constant", value]:
            return _Constant(value)
        case ["tree"]:
            return _tree
        case ["lost", name]:
            return _Lost(name)
    return None


def _holds_data(kind: type) -> bool:
    return is_data_class(kind) or base_of(kind) is not None


def _is_constant(part: Any, within: tuple[Any, ...], may_recur: bool = False) -> bool:
    """Whether `part` uses only literals and built-in types, so that calling it has no effect."""
    if isinstance(part, partial):
        used = [part.func, *part.args, *part.keywords.values()]
    elif isinstance(part, FunctionType):
        if part in within:
            return may_recur
        used = list(_used_by(part))
    else:
        known = (None, collections, *_BUILT_IN.values())
        return type(part) in _SCALARS or any(part is each for each in known)
    return all(_is_constant(each, (*within, part), may_recur) for each in used)


def _used_by(function: FunctionType) -> Iterator[Any]:
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    scope = collections.ChainMap(function.__globals__, vars(builtins), _BUILT_IN)
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        yield from (scope.get(name, NotImplemented) for name in code.co_names)
