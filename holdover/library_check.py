"""Refuses a version of a library that lacks a private name which Holdover depends on.

Each library's private names are gathered in one module, which a worker imports at its start.
"""

import contextlib
import dis
import re
from collections.abc import Iterator
from importlib import metadata
from types import FunctionType

from holdover.errors import ConfigError


@contextlib.contextmanager
def private_names_of(distribution: str) -> Iterator[None]:
    """Raises ConfigError, with the versions to install, if the block misses a name."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        installed = metadata.version(distribution)
        wanted = ",".join(filter(None, [_declared_range(distribution), f"!={installed}"]))
        raise ConfigError(
            f"Holdover cannot work with {distribution} {installed} ({error}). "
            f"Install a version that fits: pip install '{distribution}{wanted}'"
        ) from error


def require_attributes(owner: type, *names: str) -> None:
    """Raises AttributeError unless the class has each name, or gives it to its instances."""
    for name in names:
        if not (hasattr(owner, name) or any(_gives(base, name) for base in owner.__mro__)):
            raise AttributeError(f"{owner.__qualname__} has no {name}")


def _gives(owner: type, name: str) -> bool:
    methods = [each.__code__ for each in vars(owner).values() if isinstance(each, FunctionType)]
    return name in getattr(owner, "__annotations__", ()) or any(
        (instruction.opname, instruction.argval) == ("STORE_ATTR", name)
        for code in methods
        if name in code.co_names
        for instruction in dis.get_instructions(code)
    )


def _declared_range(distribution: str) -> str:
    for requirement in metadata.requires("holdover") or ():
        if found := re.match(rf"{re.escape(distribution)}([<>=][^;]*)", requirement):
            return found[1].strip()
    return ""
