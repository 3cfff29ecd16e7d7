"""Which call a request belongs to, and who makes it."""

from dataclasses import dataclass
from typing import Any

from fastmcp.server.dependencies import get_access_token, get_context, get_http_headers
from mcp.server.auth.provider import principal_components
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS

from holdover.digest import digest
from holdover.servers.rounds import Round, current_round

_LONGEST_ID = 500


@dataclass(frozen=True)
class CallRequest:
    call_id: str
    operation_id: str | None
    permit: str | None
    tool: str
    fingerprint: str
    round_key: str
    has_own_id: bool


def read_request(tool: str, arguments: dict[str, Any], caller: str) -> CallRequest:
    context = get_context().request_context
    meta = dict(context.meta or {}) if context else {}
    this = current_round.get() or Round()
    call_id = meta.get("holdover/call-id", this.spare_call_id)
    if not (isinstance(call_id, str) and call_id.isprintable() and 0 < len(call_id) <= _LONGEST_ID):
        message = f"holdover/call-id must be 1 to {_LONGEST_ID} printable characters."
        raise MCPError(INVALID_PARAMS, message)
    operation_id, permit = meta.get("holdover/operation-id"), meta.get("holdover/permit")
    return CallRequest(
        call_id,
        operation_id if isinstance(operation_id, str) else None,
        digest(permit) if permit else None,
        tool,
        digest(call_id, tool, arguments, caller),
        this.key,
        has_own_id="holdover/call-id" in meta,
    )


def default_caller() -> str:
    """The verified token's principal, which outlasts a refresh, or else a hash of the header."""
    if token := get_access_token():
        return digest("principal", principal_components(token))
    return digest("header", get_http_headers(include={"authorization"}).get("authorization"))
