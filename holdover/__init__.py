"""Run LangGraph agents as background jobs that wait for people and survive crashes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from holdover.errors import (
    ConfigError,
    Conflict,
    Forbidden,
    HoldoverError,
    InvalidInput,
    LimitExceeded,
    NotFound,
    Unavailable,
)
from holdover.hooks import Call, Happened, NotHappened
from holdover.records import (
    Changed,
    Delay,
    DelayReason,
    Entry,
    Event,
    Operation,
    Question,
    Status,
    Submitted,
    Worker,
)

if TYPE_CHECKING:
    from holdover.producers.client import Client
    from holdover.producers.client.async_client import AsyncClient
    from holdover.tasks.tools.decorator import tool

__all__ = [
    "AsyncClient",
    "Call",
    "Changed",
    "Client",
    "ConfigError",
    "Conflict",
    "Delay",
    "DelayReason",
    "Entry",
    "Event",
    "Forbidden",
    "Happened",
    "HoldoverError",
    "InvalidInput",
    "LimitExceeded",
    "NotFound",
    "NotHappened",
    "Operation",
    "Question",
    "Status",
    "Submitted",
    "Unavailable",
    "Worker",
    "tool",
]

# Imported on first use, so that each process pays only for the libraries that it needs.
_LAZY = {
    "AsyncClient": "holdover.producers.client.async_client",
    "Client": "holdover.producers.client",
    "tool": "holdover.tasks.tools.decorator",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'holdover' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
