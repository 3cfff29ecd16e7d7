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
    Child,
    Delay,
    DelayReason,
    Entry,
    Event,
    Operation,
    Question,
    Status,
    Submitted,
    Wait,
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
    from holdover import aio
    from holdover.producers.client import Client
    from holdover.producers.client.async_client import AsyncClient
    from holdover.tasks.tools.decorator import tool
    from holdover.tasks.waits.functions import join, sleep, start, wait_for

__all__ = [
    "AsyncClient",
    "Call",
    "Changed",
    "Child",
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
    "Wait",
    "Worker",
    "aio",
    "join",
    "sleep",
    "start",
    "tool",
    "wait_for",
]

# Imported on first use, so that each process pays only for the libraries that it needs.
_LAZY = {
    "AsyncClient": "holdover.producers.client.async_client",
    "Client": "holdover.producers.client",
    "tool": "holdover.tasks.tools.decorator",
    **dict.fromkeys(["join", "sleep", "start", "wait_for"], "holdover.tasks.waits.functions"),
}


def __getattr__(name: str) -> Any:
    if name == "aio":
        return import_module("holdover.aio")
    if name not in _LAZY:
        raise AttributeError(f"module 'holdover' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
