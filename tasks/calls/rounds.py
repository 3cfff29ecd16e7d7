"""One round's request, as it is handed to whatever sends it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from holdover.ledger.calls.records import Response, text_result

# In a result that stands for a JSON-RPC error, the key of its code.
ERROR_CODE = "error_code"


@dataclass(frozen=True)
class Request:
    arguments: dict[str, Any]
    meta: dict[str, Any]
    state: str | None
    responses: dict[str, Any] | None
    timeout_seconds: float
    # The sender calls this at the last moment before the request leaves.
    may_send: Callable[[], bool]
    on_send: Callable[[], None]
    # Takes a question that is asked during the live call, and gives the person's answer, if there
    # is one yet.
    reply: Callable[[dict[str, Any]], Awaitable[dict[str, Any] | None]]
    # Takes the amount that is done, the total, and the tool's message.
    on_progress: Callable[[float, float | None, str | None], None] = lambda *_: None
    # Takes the future response of a request that was given up, as that response may still come.
    on_late: Callable[[asyncio.Future[Response]], None] = lambda _: None


Send = Callable[[Request], Awaitable[Response]]


def protocol_error(code: int, text: str) -> dict[str, Any]:
    """A JSON-RPC error as the tool's own error, since SDKs also send these after it has run."""
    return text_result(text, is_error=True) | {ERROR_CODE: code}
