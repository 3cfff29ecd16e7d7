"""A server behind HTTP: streamable, or the older SSE."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import httpx2
from mcp.client.oauth import Challenge
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from holdover.tasks.internals.httpx2 import set_direct_transport
from holdover.tasks.internals.mcp import PerRequestError
from holdover.tasks.mcp import delivery, wire
from holdover.tasks.mcp.aiohttp_transport import AiohttpTransport

_READERS = {"application/json": wire.body, "text/event-stream": wire.events}
_SAID_BYTES = 2000
_LONGEST_REFUSAL_BYTES = 2**20
_EXPLANATION_SECONDS = 2
# Servers close idle connections after as little as 2 s. A request that meets such a close has an
# unknown outcome, so connections are given up first.
_KEEPALIVE_SECONDS = 1


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: Mapping[str, str]
    auth: httpx2.Auth | None = None
    verify: ssl.SSLContext | bool | str | None = None
    client_factory: Callable[..., httpx2.AsyncClient] | None = None


@asynccontextmanager
async def over_http(endpoint: Endpoint) -> AsyncIterator[Any]:
    async with (
        _client(endpoint) as http,
        streamable_http_client(
            endpoint.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def over_sse(endpoint: Endpoint) -> AsyncIterator[Any]:
    http = _client(endpoint)
    # An auth object must see a challenge, to refresh its token or to ask for more scopes.
    http.event_hooks["response"].append(partial(_raise_refusal, has_auth=http.auth is not None))
    factory: Any = lambda **_: http  # noqa: E731
    async with sse_client(
        endpoint.url, httpx_client_factory=factory, max_sse_event_size=None
    ) as streams:
        yield streams


@cache
def _default_tls() -> ssl.SSLContext:
    """Shared, because the certificates take most of a megabyte and each user has a client."""
    return httpx2.create_ssl_context()


def _client(endpoint: Endpoint) -> httpx2.AsyncClient:
    options: dict[str, Any] = {
        "headers": dict(endpoint.headers),
        "auth": endpoint.auth,
        "timeout": httpx2.Timeout(None, connect=10),
    }
    if endpoint.client_factory:
        http = endpoint.client_factory(**options)
    else:
        verify = endpoint.verify
        tls = _default_tls() if verify is None else httpx2.create_ssl_context(verify)
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=_KEEPALIVE_SECONDS)
        http = httpx2.AsyncClient(verify=tls, limits=limits, **options)
        set_direct_transport(http, AiohttpTransport(tls, _KEEPALIVE_SECONDS))
    delivery.watch(http)
    http.event_hooks["response"].insert(0, _read_within_limits)
    return http


class _Messages(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, media_type: str) -> None:
        self._read = _READERS[media_type]
        self._delivery = delivery.delivery_of(response.request)
        self._raw = httpx2.Response(200, headers=response.headers.copy(), stream=response.stream)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for message in self._read(self._raw.aiter_bytes()):
            if self._delivery:
                self._delivery.said = _start_of(message)
            yield message

    async def aclose(self) -> None:
        await self._raw.aclose()


async def _read_within_limits(response: httpx2.Response) -> None:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type in _READERS:
        response.stream = _Messages(response, media_type)
        response.headers.pop("content-encoding", None)  # It is unpacked before it is measured.
    if response.is_client_error and (sent := delivery.delivery_of(response.request)):
        await _keep_explanation(response, sent)


async def _keep_explanation(response: httpx2.Response, sent: delivery.Delivery) -> None:
    """Saves a refusal's body, which the client reads only if it is a JSON-RPC error."""
    raw = httpx2.Response(200, headers=response.headers.copy(), stream=response.stream)
    body = b""
    with contextlib.suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(_EXPLANATION_SECONDS), contextlib.aclosing(raw):
            async for chunk in raw.aiter_bytes():
                if len(body := body + chunk) > _LONGEST_REFUSAL_BYTES:
                    break
    sent.said, response.stream = _start_of(body), httpx2.ByteStream(body)
    response.headers.pop("content-encoding", None)


def _start_of(message: bytes) -> bytes:
    """Cuts between words, as half of a secret would not be redacted."""
    if len(message) <= _SAID_BYTES:
        return message
    return message[: max(message.rfind(each, 0, _SAID_BYTES) for each in b' ",\n') + 1]


async def _raise_refusal(response: httpx2.Response, *, has_auth: bool) -> None:
    """The SSE transport would only log a refusal, and leave the call waiting for its timeout."""
    is_message = "mcp.message_kind" in response.request.extensions
    is_for_auth = has_auth and Challenge.from_response(response, str(response.url)) is not None
    if is_message and response.is_error and not is_for_auth:
        raise PerRequestError(f"HTTP {response.status_code}")
