"""Marks a function that `langgraph.json` names, as that file has its own rule for parameters."""

import functools
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any


class ProjectFactory(functools.partial[Any]):
    """Wraps the function and keeps its signature. The wrapper is async if the function is."""


def is_function(source: Any) -> bool:
    """A context manager may be callable too, as a decorator."""
    managers = (AbstractContextManager, AbstractAsyncContextManager)
    return callable(source) and not isinstance(source, managers)


def marked(source: Any) -> Any:
    if not is_function(source):
        return source
    return functools.update_wrapper(ProjectFactory(source), source, updated=())
