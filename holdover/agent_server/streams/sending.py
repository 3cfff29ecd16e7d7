"""Sends server-sent events."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from sse_starlette import EventSourceResponse, ServerSentEvent

from holdover.agent_server.stream_guard import StreamGuard

_HEARTBEAT_SECONDS = 5
_FULL_WRITE = 2**18


def frame(name: str, data: str, event_id: object = None) -> str:
    """`data` is JSON text. `name` may hold a node's name, which can be any text."""
    name = name.replace("\r", " ").replace("\n", " ")
    last = "" if event_id is None else f"id: {event_id}\r\n"
    return f"event: {name}\r\ndata: {data}\r\n{last}\r\n"


def respond_with(
    frames: AsyncIterator[str],
    guard: StreamGuard,
    headers: dict[str, str] | None = None,
    on_disconnect: Callable[[Any], Awaitable[None]] | None = None,
) -> EventSourceResponse:
    """`frames` yields "" before it waits, and what it has yielded until then is one write.

    `on_disconnect` is called if the client leaves, and not if the server stops.
    """

    async def next_write() -> bytes | None:
        gathered, size = [], 0
        async for text in frames:
            gathered.append(text)
            size += len(text)
            if size >= _FULL_WRITE or (size and not text):
                break
        return "".join(gathered).encode(errors="backslashreplace")

    async def body() -> AsyncIterator[bytes]:
        while written := await guard.while_valid(next_write()):
            yield written

    return EventSourceResponse(
        body(),
        headers=headers,
        ping=_HEARTBEAT_SECONDS,
        ping_message_factory=lambda: ServerSentEvent(comment="heartbeat"),
        client_close_handler_callable=on_disconnect,
    )
