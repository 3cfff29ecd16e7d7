"""The classes that a stored row may name: those that hold data, in packages that are in use."""

import contextlib
import dataclasses
import importlib
import sys
from collections.abc import Callable, Iterator
from enum import Enum

from pydantic import BaseModel

from holdover.errors import HoldoverError


def is_data_class(kind: type) -> bool:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return issubclass(kind, BaseModel | Enum) or is_named_tuple or dataclasses.is_dataclass(kind)


def find_class(
    module: str, name: str, is_allowed: Callable[[type], object] = is_data_class
) -> type:
    package = module.partition(".")[0]
    in_use = package in sys.modules and package not in sys.stdlib_module_names
    if module not in sys.modules and in_use and "__main__" not in module:
        with contextlib.suppress(ImportError):  # Libraries load their parts lazily.
            importlib.import_module(module)
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if found is None:  # The class is generic, or was defined inside a function or another class.
        same = [k for k in _every_class() if k.__qualname__ == name and k.__module__ == module]
        found = same[-1] if same else None
    if not isinstance(found, type) or not is_allowed(found):
        raise HoldoverError(
            f"The job's stored state holds a {module}.{name}, and this worker has no such data "
            "class. Restore the class, and import it at the top of the agent's module."
        )
    return found


def _every_class() -> Iterator[type]:
    seen, waiting = set[int](), [object]
    for kind in waiting:
        for subclass in type.__subclasses__(kind):
            if id(subclass) not in seen:
                seen.add(id(subclass))
                waiting.append(subclass)
                yield subclass
