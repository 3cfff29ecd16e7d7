"""Keeps what a context takes from `${...}` out of the metadata of traces and callbacks.

LangChain and LangGraph copy values of `configurable` there, anew for each run within a graph.
"""

import functools
from collections.abc import Mapping
from typing import Any

from holdover.config import Config
from holdover.config.environment import SHORTEST_SECRET
from holdover.tasks.internals.langchain import edit_callback_metadata

_MASK = "[secret]"
# Each secret, with the keys that it has in contexts.
_secrets: dict[str, set[str | int]] = {}


def hide_secrets_of(config: Config) -> None:
    tables: dict[Any, Mapping[Any, Any]] = {"agents": config.agents, "schedules": config.schedules}
    for path in config.environment.filled_in:
        if path[0] in tables and path[2:3] == ("context",) and path[1] in tables[path[0]]:
            value = tables[path[0]][path[1]].context
            for key in path[3:]:
                value = value[key]
            _secrets.setdefault(value, set()).add(path[-1])
            _install()


@functools.cache
def _install() -> None:
    edit_callback_metadata(_masked)


def _masked(value: Any, key: Any = None) -> Any:
    if isinstance(value, Mapping):
        # LangGraph steers by its own entries, and a node may be named like a variable's value.
        return {
            name: item if str(name).startswith("langgraph_") else _masked(item, name)
            for name, item in value.items()
        }
    if type(value) in (list, tuple):
        return type(value)(map(_masked, value))
    if isinstance(value, str) and value in _secrets:
        # Under another key, a short value is more likely to be equal by chance.
        return _MASK if len(value) >= SHORTEST_SECRET or key in _secrets[value] else value
    return value
