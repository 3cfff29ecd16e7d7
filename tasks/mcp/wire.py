"""Cuts a server's bytes into messages that the MCP client can parse, in bounded memory.

The client would take a message that it cannot hold or read for no response at all, and so a call
whose result has arrived would get an unknown outcome.
"""

import contextlib
import json
import re
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from mcp import types

from holdover.tasks.calls import sizes

# The message of an error that stands in for a round, and that the server did not send.
UNREAD_QUESTION = "The response is too large"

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
    """Reads one message a line, as over stdio."""
    async for line, is_cut in _frames(chunks, b"\n"):
        yield _stand_in(line) if is_cut else _well_formed(_readable(line))


async def body(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Reads a whole body as one message."""
    async for whole, is_cut in _frames(chunks, None):
        yield _stand_in(whole) if is_cut else _well_formed(_readable(whole))


async def events(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Reads one message from each server-sent event."""
    async for event, is_cut in _frames(_with_plain_newlines(chunks), b"\n\n"):
        if is_cut:
            yield b"data: %s\n\n" % _stand_in(data_of(event))
            continue
        event = _readable(event)
        if (repaired := _well_formed(data := data_of(event))) is not data:
            event = b"data: %s" % repaired
        yield event + b"\n\n"


def data_of(event: bytes) -> bytes:
    return b"".join(re.findall(rb"^data:(.*)", event, re.MULTILINE))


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
        words = UNREAD_QUESTION if opening[2] == b"result" else "The error is too large to show"
        outcome = {"error": {"code": types.INTERNAL_ERROR, "message": words}}
    return json.dumps({"jsonrpc": "2.0", "id": json.loads(found[1])} | outcome).encode()


def _well_formed(message: bytes) -> bytes:
    """Repairs a response's slightly malformed envelope. Any other message stays as it is."""
    try:
        types.jsonrpc_message_adapter.validate_json(message, by_name=False)
    except ValueError:
        with contextlib.suppress(ValueError, RecursionError):
            given = json.loads(message, strict=False)
            if isinstance(given, dict) and "id" in given and given.keys() & {"result", "error"}:
                return json.dumps({"jsonrpc": "2.0", "id": given["id"]} | _outcome(given)).encode()
    return message


def _outcome(response: dict[str, Any]) -> dict[str, Any]:
    if not (error := response.get("error")):
        result = response.get("result")
        return {"result": result if isinstance(result, dict) else {"content": result}}
    error = error if isinstance(error, dict) else {"message": error}
    code = error["code"] if isinstance(error.get("code"), int) else types.INTERNAL_ERROR
    return {"error": error | {"code": code, "message": str(error.get("message") or "")}}


def _readable(message: bytes) -> bytes:
    """Replaces broken characters, which JavaScript servers leave when they cut text by length."""
    if not message.isascii():
        message = message.decode(errors="replace").encode()
    if _SURROGATE.search(message):
        message = _ESCAPES.sub(lambda found: rb"\ufffd" if found[1] else found[0], message)
    return message
