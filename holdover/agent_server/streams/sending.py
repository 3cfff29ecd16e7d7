"""Sends server-sent events."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from sse_starlette import EventSourceResponse, ServerSentEvent
from sse_starlette.sse import AppStatus
from starlette.types import Message, Receive, Scope, Send

from holdover.agent_server.stream_guard import StreamGuard
from holdover.agent_server.wire import readable

_HEARTBEAT_SECONDS = 5
_FULL_WRITE = 2**18


def frame(name: str, data: str, event_id: object = None) -> str:
    """Return one server-sent event. `data` is JSON text, and `name` may hold any text."""
    name = name.replace("\r", " ").replace("\n", " ")
    last = "" if event_id is None else f"id: {event_id}\r\n"
    return f"event: {name}\r\ndata: {readable(data)}\r\n{last}\r\n"


class EventStream(EventSourceResponse):
    """A stream of events, which breaks its connection if the server stops first.

    The SDKs would take an orderly end for a complete stream, if its run has ended by then too.
    """

    def __init__(
        self,
        frames: AsyncIterator[str],
        guard: StreamGuard,
        headers: dict[str, str] | None = None,
        on_disconnect: Callable[[Any], Awaitable[None]] | None = None,
    ) -> None:
        """`frames` yields "" before it waits, and what it has yielded until then is one write.

        `on_disconnect` is called if the client leaves, and not if the server stops.
        """
        self._is_over = False
        super().__init__(
            self._body(frames, guard),
            headers=headers,
            ping=_HEARTBEAT_SECONDS,
            ping_message_factory=lambda: ServerSentEvent(comment="heartbeat"),
            client_close_handler_callable=on_disconnect,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unless_cut_short(message: Message) -> None:
            if self._is_over or message.get("more_body", True):
                await send(message)

        await super().__call__(scope, receive, send_unless_cut_short)

    async def _body(self, frames: AsyncIterator[str], guard: StreamGuard) -> AsyncIterator[bytes]:
        while written := await guard.while_valid(_next_write(frames)):
            yield written
        self._is_over = True


async def _next_write(frames: AsyncIterator[str]) -> bytes:
    gathered, size = [], 0
    async for text in frames:
        gathered.append(text)
        size += len(text)
        if size >= _FULL_WRITE or (size and not text):
            break
    return "".join(gathered).encode(errors="backslashreplace")


def _is_news(record: logging.LogRecord) -> bool:
    return not (AppStatus.should_exit and "without completing response" in str(record.msg))


logging.getLogger("uvicorn.error").addFilter(_is_news)
