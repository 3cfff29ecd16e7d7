"""What became of a request on the wire, which MCP's own errors do not tell."""

import contextlib
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx2

from holdover.tasks.endings.kinds import BackOff, Fail, Park
from holdover.tasks.endings.provider_errors import retry_after_seconds
from holdover.tasks.internals.httpx2 import transports_of
from holdover.tasks.mcp.aiohttp_transport import AiohttpTransport

_TRACING = (AiohttpTransport, httpx2.AsyncHTTPTransport)
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie")


@dataclass
class Delivery:
    may_send: Callable[[], bool] = lambda: True
    on_send: Callable[[], None] = lambda: None
    # Whether any of the request may have left. Only HTTP can show that nothing has.
    left: bool = False
    statuses: list[int] = field(default_factory=list)
    retry_after_seconds: float = 0
    # What the attempt must do if the request stops here because no token works.
    halt: Park | BackOff | Fail | None = None
    # Whether any try stopped for lack of a token, even if a later one went through.
    lacked_token: bool = False
    # The start of the last message or body that came in response.
    said: bytes = b""
    # The credentials that the request carried, which a server may quote back.
    secrets: set[str] = field(default_factory=set)

    @property
    def status(self) -> int | None:
        return self.statuses[-1] if self.statuses else None

    @property
    def an_earlier_try_may_have_run(self) -> bool:
        """An auth object can resend a request, and a refusal says nothing of earlier tries."""
        return any(not 300 <= status < 500 for status in self.statuses[:-1])

    @property
    def was_turned_away(self) -> bool:
        """Whether every try so far is known not to have run."""
        return all(300 <= status < 500 and status != 303 for status in self.statuses)

    def without_secrets(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text

    def leave(self) -> None:
        if not self.left:
            self.left = True
            self.on_send()

    async def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(".send_request_headers.started") and not _is_tunnel(info):
            self.begin_request()

    def begin_request(self) -> None:
        if not self.may_send():
            raise httpx2.ConnectError("The worker may send nothing more.")
        self.leave()
        self.halt, self.said = None, b""
        self.statuses.append(0)  # A redirect's status says nothing about the next request.


def _is_tunnel(info: dict[str, Any]) -> bool:
    """A proxy is asked for a tunnel first, and that carries nothing of the request."""
    return getattr(info.get("request"), "method", None) == b"CONNECT"


# The MCP transport posts each request in its sender's context.
current: ContextVar[Delivery | None] = ContextVar("delivery", default=None)


@contextlib.contextmanager
def watching(delivery: Delivery) -> Iterator[None]:
    token = current.set(delivery)
    try:
        yield
    finally:
        current.reset(token)


def watch(http: httpx2.AsyncClient) -> None:
    """Have the client tell the current delivery what becomes of its requests."""
    # Any other transport may send without a trace, and silence would pass for "nothing left".
    traces = all(type(each) in _TRACING for each in transports_of(http))
    http.event_hooks["request"].append(_trace if traces else _assume_sent)
    http.event_hooks["response"].insert(0, _on_response)


def delivery_of(request: httpx2.Request) -> Delivery | None:
    """The current delivery, or None for a reply or a notification, which share its context."""
    kind = request.extensions.get("mcp.message_kind")
    # An auth object may send a copy of the request, which lacks the mark.
    may_be_copy = kind is None and "json" in request.headers.get("content-type", "")
    is_ours = kind == "request" or (may_be_copy and request.method == "POST")
    return current.get() if is_ours else None


async def _trace(request: httpx2.Request) -> None:
    if delivery := delivery_of(request):
        request.extensions["trace"] = delivery.trace


async def _assume_sent(request: httpx2.Request) -> None:
    if delivery := delivery_of(request):
        delivery.begin_request()


async def _on_response(response: httpx2.Response) -> None:
    if delivery := delivery_of(response.request):
        delivery.leave()
        for name, value in response.request.headers.items():
            if _SECRET_HEADER.search(name) and len(secret := value.rpartition(" ")[2]) >= 8:
                delivery.secrets.add(secret)
        delivery.statuses[-1:] = [response.status_code]
        delivery.retry_after_seconds = retry_after_seconds(response.headers.get("retry-after"))
