"""An HTTP transport into an ASGI application, for sync and async callers on any thread.

HTTPX's own would hold a stream back until its end, and run the application in the caller's context.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import Future
from contextvars import Context
from typing import Any, TypeVar

import httpx
from starlette.types import Message, Scope

from holdover.agent_server.loopback.doors import Door, door_for
from holdover.errors import HoldoverError
from holdover.tasks.concurrency.loops import running_loop
from holdover.telemetry.log import log

T = TypeVar("T")

# A loop keeps only weak references to its tasks.
_under_way: set[Future[None]] = set()


class Transport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        door = door_for(request)
        if door.loop is running_loop():
            raise HoldoverError(
                "Async code in the server must use get_client(), not get_sync_client()."
            )
        request.read()
        exchange = _Exchange(door, request)
        return exchange.response(exchange.next_message().result())

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await request.aread()
        exchange = _Exchange(door_for(request), request)
        try:
            return exchange.response(await asyncio.wrap_future(exchange.next_message()))
        except BaseException:
            exchange.close()
            raise


class _Exchange(httpx.SyncByteStream, httpx.AsyncByteStream):
    """One request, and the body of its response."""

    def __init__(self, door: Door, request: httpx.Request) -> None:
        self._door = door
        self._unread = [{"type": "http.request", "body": request.content}]
        self._messages = asyncio.Queue[Message | None]()
        self._is_closed = asyncio.Event()
        _under_way.add(running := self._start(self._run(_scope_of(request))))
        running.add_done_callback(_under_way.discard)

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run `work` in an empty context, or LangChain would take it for a part of the graph."""
        return Context().run(asyncio.run_coroutine_threadsafe, work, self._door.loop)

    async def _run(self, scope: Scope) -> None:
        try:
            await self._door.app(scope, self._receive, self._send)
        except Exception:
            log.exception("a request of the project's code to its own server failed")
        finally:
            self._messages.put_nowait(None)

    async def _receive(self) -> Message:
        if self._unread:
            return self._unread.pop()
        await self._is_closed.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if not self._is_closed.is_set():
            self._messages.put_nowait(message)

    def next_message(self) -> Future[Message | None]:
        return self._start(self._messages.get())

    def response(self, start: Message | None) -> httpx.Response:
        start = _arrived(start)
        return httpx.Response(start["status"], headers=start.get("headers"), stream=self)

    def __iter__(self) -> Iterator[bytes]:
        message: Message = {"more_body": True}
        while message.get("more_body"):
            message = _arrived(self.next_message().result())
            yield message.get("body", b"")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        message: Message = {"more_body": True}
        while message.get("more_body"):
            message = _arrived(await asyncio.wrap_future(self.next_message()))
            yield message.get("body", b"")

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            self._door.loop.call_soon_threadsafe(self._is_closed.set)

    async def aclose(self) -> None:
        self.close()


def _arrived(message: Message | None) -> Message:
    if message is None:
        raise httpx.RemoteProtocolError("The server broke off its response. The log says why.")
    return message


def _scope_of(request: httpx.Request) -> Scope:
    return {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": request.url.scheme,
        "path": request.url.path,
        "raw_path": request.url.raw_path.partition(b"?")[0],
        "query_string": request.url.query,
        "headers": [(name.lower(), value) for name, value in request.headers.raw],
    }
