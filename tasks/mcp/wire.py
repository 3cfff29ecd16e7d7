"""Cuts a server's bytes into messages that the MCP client can parse, in bounded memory.

The client would take a message that it cannot hold or read for no response at all, and so put a
call in doubt whose result has arrived.
"""

import json
import re
from collections.abc import AsyncIterable, AsyncIterator

from mcp import types

from holdover.tasks.calls import sizes

_EDGE_BYTES = 4096
_SCALAR_MEMBER = rb'\s*"\w+"\s*:\s*(?:"[^"\\]*"|[\w.+-]+)\s*'
# A message has one member that is an object, and its ID stands before or after that.
_OPENING = re.compile(rb'\s*\{((?:%s,)*)\s*"(result|error)"\s*:' % _SCALAR_MEMBER)
_CLOSING = re.compile(rb"\}\s*((?:,%s)*)\}\s*\Z" % _SCALAR_MEMBER)
_ID = re.compile(rb'"id"\s*:\s*("[^"\\]*"|-?\d+)')
_ASKS = re.compile(rb'"resultType"\s*:\s*"input_required"|"(?:inputRequests|requestState)"\s*:')
_FAILED = re.compile(rb'"isError"\s*:\s*true')
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


async def lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """One message a line, as over stdio."""
    async for line, is_cut in _frames(chunks, b"\n"):
        yield _stand_in(line) if is_cut else _readable(line)


async def body(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """One message in all."""
    async for whole, is_cut in _frames(chunks, None):
        yield _stand_in(whole) if is_cut else _readable(whole)


async def events(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Server-sent events."""
    async for event, is_cut in _frames(_with_plain_newlines(chunks), b"\n\n"):
        if is_cut:
            data = b"".join(re.findall(rb"^data:(.*)", event, re.MULTILINE))
            yield b"data: %s\n\n" % _stand_in(data)
        else:
            yield _readable(event) + b"\n\n"


async def _frames(
    chunks: AsyncIterable[bytes], separator: bytes | None
) -> AsyncIterator[tuple[bytes, bool]]:
    """Each frame, and whether it was too large, so that only its two ends were kept."""
    held, is_cut = bytearray(), False
    async for chunk in chunks:
        searched = max(len(held) - 1, 0)
        held += chunk
        while separator and (end := held.find(separator, searched)) >= 0:
            frame = bytes(held[:end])
            del held[: end + len(separator)]
            yield frame, is_cut or end > sizes.MOST_RESULT_BYTES
            is_cut, searched = False, 0
        if is_cut or len(held) > sizes.MOST_RESULT_BYTES + 1:
            del held[_EDGE_BYTES:-_EDGE_BYTES]
            is_cut = True
    if separator is None:
        yield bytes(held), is_cut


async def _with_plain_newlines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    after_return = False
    async for chunk in chunks:
        rest = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _stand_in(message: bytes) -> bytes:
    """A short response in place of one that is too large. Empty for any other message."""
    head, tail = message[:_EDGE_BYTES], message[-_EDGE_BYTES:]
    opening, closing = _OPENING.match(head), _CLOSING.search(tail)
    if not (opening and closing and (found := _ID.search(opening[1] + closing[1]))):
        return b""
    outcome: dict[str, object]
    if opening[2] == b"result" and not _ASKS.search(head + tail):
        result = sizes.too_large(is_error=bool(_FAILED.search(head + tail)))
        outcome = {"result": result | {"resultType": "complete"}}
    else:
        outcome = {"error": {"code": types.INTERNAL_ERROR, "message": "The response is too large"}}
    return json.dumps({"jsonrpc": "2.0", "id": json.loads(found[1])} | outcome).encode()


def _readable(message: bytes) -> bytes:
    """JavaScript servers that cut text by length leave half of a character at its end."""
    if not message.isascii():
        message = message.decode(errors="replace").encode()
    if _SURROGATE.search(message):
        message = _ESCAPES.sub(lambda found: rb"\ufffd" if found[1] else found[0], message)
    return message
