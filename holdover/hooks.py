"""What the functions named in a config are given, and what they may return."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    """One tool call, as `authorize` and reconcilers see it."""

    operation_id: str
    call_id: str
    user: str | None
    server: str | None
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Happened:
    """A reconciler found the call's effect. The model gets `result`."""

    result: Any = "Done."


@dataclass(frozen=True)
class NotHappened:
    """A reconciler found that the call had no effect."""
