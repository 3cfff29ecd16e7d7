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
from holdover.stream_parts import (
    CustomPart,
    DropPart,
    EventPart,
    OmittedPart,
    StreamPart,
    TokenPart,
    UpdatePart,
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
    "CustomPart",
    "Delay",
    "DelayReason",
    "DropPart",
    "Entry",
    "Event",
    "EventPart",
    "Forbidden",
    "Happened",
    "HoldoverError",
    "InvalidInput",
    "LimitExceeded",
    "NotFound",
    "NotHappened",
    "OmittedPart",
    "Operation",
    "Question",
    "Status",
    "StreamPart",
    "Submitted",
    "TokenPart",
    "Unavailable",
    "UpdatePart",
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
