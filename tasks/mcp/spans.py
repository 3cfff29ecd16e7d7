"""Keeps the MCP libraries' own spans out of a worker's traces."""

import os
import sys

from opentelemetry.trace import NoOpTracer

from holdover.tasks.internals.mcp import replace_tracer


def silence() -> None:
    """The libraries' spans record the texts of errors, which quote arguments.

    The SDK still puts the current span's `traceparent` in `_meta`, and that span is then ours.
    """
    replace_tracer(NoOpTracer())
    # FastMCP is loaded only for a `target`, which may be a server that runs in this process.
    mode = os.environ.setdefault("FASTMCP_TELEMETRY_MODE", "propagation_only")
    if fastmcp := sys.modules.get("fastmcp"):
        fastmcp.settings.telemetry_mode = mode
