"""What the functions named in a config are given, and what they may return."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    """One tool call, as `authorize` and reconcilers get it.

    Attributes:
        operation_id: The job that makes the call.
        call_id: The call's ID, which is the same on every attempt.
        user: The job's user, if it has one.
        server: The MCP server's name in the config, or `None` for a local tool.
        tool: The tool's own name, without the server's.
        arguments: The call's arguments.
    """

    operation_id: str
    call_id: str
    user: str | None
    server: str | None
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Happened:
    """A reconciler returns this when it has found the call's effect.

    Attributes:
        result: What the agent gets as the call's result.
    """

    result: Any = "Done."


@dataclass(frozen=True)
class NotHappened:
    """A reconciler returns this when it is sure that the call had no effect."""
