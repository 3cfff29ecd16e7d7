"""What became of a request on the wire, which MCP's own errors do not tell."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx2

from holdover.tasks.failures import retry_after_seconds


@dataclass
class Delivery:
    may_send: Callable[[], bool] = lambda: True
    on_send: Callable[[], None] = lambda: None
    # Whether any of the request may have left. Only HTTP can show that nothing has.
    left: bool = False
    statuses: list[int] = field(default_factory=list)
    retry_after_seconds: float = 0

    @property
    def status(self) -> int | None:
        return self.statuses[-1] if self.statuses else None

    def leave(self) -> None:
        if not self.left:
            self.left = True
            self.on_send()

    async def trace(self, event: str, _info: dict[str, Any]) -> None:
        if event.endswith(".send_request_headers.started"):
            if not self.may_send():
                raise httpx2.ConnectError("The worker may send nothing more.")
            self.leave()
            self.statuses.append(0)  # A redirect's status says nothing about the next request.


# The MCP transport posts each request in its sender's context.
current: ContextVar[Delivery | None] = ContextVar("delivery", default=None)


def _delivery_of(request: httpx2.Request) -> Delivery | None:
    """Replies and notifications are posted in that context too, and do not count."""
    return current.get() if request.extensions.get("mcp.message_kind") == "request" else None


async def _on_request(request: httpx2.Request) -> None:
    if delivery := _delivery_of(request):
        request.extensions["trace"] = delivery.trace


async def _on_response(response: httpx2.Response) -> None:
    if delivery := _delivery_of(response.request):
        delivery.statuses[-1:] = [response.status_code]
        delivery.retry_after_seconds = retry_after_seconds(response.headers.get("retry-after"))


def http_client(headers: dict[str, str]) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        headers=headers,
        timeout=httpx2.Timeout(None, connect=10),
        # Servers close idle connections after as little as 2 s. A request that meets such a close
        # has an unknown outcome, so connections are given up first.
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
        event_hooks={"request": [_on_request], "response": [_on_response]},
    )
