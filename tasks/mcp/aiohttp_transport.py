"""Sends an httpx2 client's requests through aiohttp, which takes half the CPU of its own transport.

Redirects, cookies, auth and decoding stay with httpx2. aiohttp never sends a POST again.
"""

import contextlib
import io
import select
import ssl
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import aiohttp
import httpx2
from aiohttp.connector import Connection
from yarl import URL

from holdover.tasks.internals.aiohttp import take_buffered

_LONGEST_HEADER_BYTES = 100 * 1024
_MOST_HEADERS = 1000
# An error is translated by the first entry that matches it.
_ERRORS: dict[type[Exception], type[httpx2.TransportError]] = {
    aiohttp.ConnectionTimeoutError: httpx2.ConnectTimeout,
    aiohttp.ClientConnectorError: httpx2.ConnectError,
    TimeoutError: httpx2.ReadTimeout,
    OSError: httpx2.ReadError,
    ValueError: httpx2.LocalProtocolError,
    Exception: httpx2.RemoteProtocolError,
}

_sending: ContextVar[httpx2.Request] = ContextVar("sending")


class AiohttpTransport(httpx2.AsyncBaseTransport):
    """Like httpx2's own transport, this calls a request's `trace` before it sends a byte."""

    def __init__(self, tls: ssl.SSLContext, keepalive_seconds: float) -> None:
        self._tls = tls
        self._session = aiohttp.ClientSession(
            connector=_Connector(limit=0, keepalive_timeout=keepalive_seconds, use_dns_cache=False),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            max_field_size=_LONGEST_HEADER_BYTES,
            max_headers=_MOST_HEADERS,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body, seconds = await request.aread(), request.extensions.get("timeout", {})
        token = _sending.set(request)
        try:
            with _as_httpx_errors(request):
                response = await self._session.request(
                    request.method,
                    _url_of(request),
                    headers=request.headers.multi_items(),
                    data=io.BytesIO(body) if body else None,
                    allow_redirects=False,
                    ssl=self._tls,
                    timeout=aiohttp.ClientTimeout(
                        connect=seconds.get("connect"), sock_read=seconds.get("read")
                    ),
                )
        finally:
            _sending.reset(token)
        return httpx2.Response(
            response.status, headers=response.raw_headers, stream=_Body(response, request)
        )

    async def aclose(self) -> None:
        await self._session.close()


class _Connector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._used = WeakSet[Any]()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        # The loop may not have seen yet that the server has closed an idle connection.
        while connection.protocol in self._used and _is_readable(connection):
            connection.close()
            connection = await super().connect(*args, **kwargs)
        self._used.add(connection.protocol)
        try:
            if trace := _sending.get().extensions.get("trace"):
                await trace("http11.send_request_headers.started", {})
        except BaseException:
            connection.close()
            raise
        return connection


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, request: httpx2.Request) -> None:
        self._response, self._request = response, request

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            with _as_httpx_errors(self._request):
                while chunk := await content.readany():
                    yield chunk
        except httpx2.TransportError:
            if rest := take_buffered(content):  # A result may have come before the break.
                yield rest
            raise

    async def aclose(self) -> None:
        self._response.close()  # A complete response has already released its connection.


def _url_of(request: httpx2.Request) -> URL:
    """The URL without its password, which httpx2 has put in a header."""
    url = request.url
    return URL(f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}", encoded=True)


def _is_readable(connection: Connection) -> bool:
    if not (connection.transport and (socket := connection.transport.get_extra_info("socket"))):
        return True
    poll = select.poll()
    poll.register(socket, select.POLLIN)
    return bool(poll.poll(0))


@contextlib.contextmanager
def _as_httpx_errors(request: httpx2.Request) -> Iterator[None]:
    """Translates errors, as any but httpx2's would end the session for every call on it."""
    try:
        yield
    except httpx2.TransportError:
        raise
    except Exception as error:
        kind = next(ours for theirs, ours in _ERRORS.items() if isinstance(error, theirs))
        raise kind(_words_of(error, request)) from error


def _words_of(error: Exception, request: httpx2.Request) -> str:
    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error.os_error)
    if isinstance(error, aiohttp.ClientResponseError):
        return "The response is not valid HTTP"
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "Server disconnected without sending a response"
    return str(error).replace(str(_url_of(request)), request.url.host)  # A URL may hold a key.
