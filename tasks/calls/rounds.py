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
    # Asked at the last moment before anything leaves.
    may_send: Callable[[], bool]
    on_send: Callable[[], None]
    # For a question that is asked during the live call: the person's answer, if there is one yet.
    reply: Callable[[dict[str, Any]], Awaitable[dict[str, Any] | None]]
    # How much is done, of how much, and the tool's words for it.
    on_progress: Callable[[float, float | None, str | None], None] = lambda *_: None
    # For a request that was given up, and whose response may still come.
    on_late: Callable[[asyncio.Future[Response]], None] = lambda _: None


Send = Callable[[Request], Awaitable[Response]]


def protocol_error(code: int, text: str) -> dict[str, Any]:
    """It counts as the tool's own error, since SDKs send these after the tool has run too."""
    return text_result(text, is_error=True) | {ERROR_CODE: code}
