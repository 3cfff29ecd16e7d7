"""Refuses a version of a library that lacks a private name which Holdover depends on.

Each library's private names are gathered in one module, which a worker imports at its start.
"""

import contextlib
import re
from collections.abc import Iterator
from importlib import metadata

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
    known = set(dir(owner))
    for base in owner.__mro__:
        known.update(getattr(base, "__annotations__", ()))
        if code := getattr(base.__init__, "__code__", None):  # type: ignore[misc]
            known.update(code.co_names)
    if missing := [name for name in names if name not in known]:
        raise AttributeError(f"{owner.__qualname__} has no {missing[0]}")


def _declared_range(distribution: str) -> str:
    for requirement in metadata.requires("holdover") or ():
        if found := re.match(rf"{re.escape(distribution)}([<>=][^;]*)", requirement):
            return found[1].strip()
    return ""
