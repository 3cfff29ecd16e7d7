"""The MCP SDK's private names.

It has no public way to tell that a server has exited, to fail one request from a transport, or to
switch its spans off.
"""

import mcp
from opentelemetry.trace import Tracer

from holdover.library_check import private_names_of, require_attributes

with private_names_of("mcp"):
    from mcp.shared import _otel
    from mcp.shared._otel import _tracer  # noqa: F401
    from mcp.shared._per_request_error import PerRequestError
    from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

    require_attributes(mcp.ClientSession, "_dispatcher")
    require_attributes(JSONRPCDispatcher, "_closed")

__all__ = ["PerRequestError"]


def has_lost_its_server(session: mcp.ClientSession) -> bool:
    return getattr(session._dispatcher, "_closed", False)


def replace_tracer(tracer: Tracer) -> None:
    _otel._tracer = tracer
