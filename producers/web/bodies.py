"""Reads each request's body, and refuses one that would cost far more to parse than its size."""

import asyncio
import contextlib
import json
import re
from collections import deque

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from holdover.input_checks import MAX_INPUT_BYTES, too_large
from holdover.producers.web import problems
from holdover.producers.web.user_limits import releasing, share_of

# An input at its limit must fit, with its JSON around it.
LARGEST_BODY_BYTES = MAX_INPUT_BYTES + 2**19
_LARGEST_ANONYMOUS_BODY_BYTES = 2**14
# An object or array takes 3 bytes to send, and up to 200 once it is parsed.
MOST_JSON_CONTAINERS = 500_000
MOST_FORM_FIELDS = 1000
LARGEST_FORM_FIELD_BYTES = 2**20

_LARGE_BYTES = 2**18
# A user may hold only one of these slots, so one is always left for the others.
_LARGE_BODIES_AT_ONCE = 2
_PIECE = 2**16
_BROKEN_ESCAPE = re.compile(rb"%(?![0-9a-fA-F]{2})")


class BodyMiddleware:
    """Runs before routing, so that no route parses a body that has not been checked."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._large_bodies = asyncio.Semaphore(_LARGE_BODIES_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # No route reads the body of a GET, and a stream would keep it for as long as it lasts.
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            await self._app(scope, receive, send)
            return
        request, answer = Request(scope, receive), self._app
        async with contextlib.AsyncExitStack() as held:
            try:
                receive = _replaying(await self._checked_body(request, held), receive)
            except HTTPException as refusal:
                answer = problems.respond(request, refusal.status_code, refusal.detail)
            except ClientDisconnect:
                return
            await answer(scope, receive, releasing(held, send))

    async def _checked_body(self, request: Request, held: contextlib.AsyncExitStack) -> bytes:
        body = await _read(request)
        content_type = request.headers.get("content-type", "").lower()
        if len(body) <= _LARGE_BYTES:
            _check(body, content_type)
            return body
        # A slot is taken only once the whole body has arrived, or a slow sender would hold it.
        if share := share_of(request):
            await held.enter_async_context(share.large_body)
        await held.enter_async_context(self._large_bodies)
        await asyncio.to_thread(_check, body, content_type)
        return body


async def _read(request: Request) -> bytes:
    is_known = hasattr(request.state, "caller")
    most = LARGEST_BODY_BYTES if is_known else _LARGEST_ANONYMOUS_BODY_BYTES
    length = request.headers.get("content-length", "")
    if length.isdigit() and int(length) > most:
        raise HTTPException(413, str(too_large("request")))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise HTTPException(413, str(too_large("request")))
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    pieces = deque(body[at : at + _PIECE] for at in range(0, len(body) or 1, _PIECE))

    async def replay() -> Message:
        if not pieces:
            return await receive()
        await asyncio.sleep(0)  # A form is parsed as it comes, and others get a turn meanwhile.
        piece = pieces.popleft()
        return {"type": "http.request", "body": piece, "more_body": bool(pieces)}

    return replay


def _check(body: bytes, content_type: str) -> None:
    """Refuses a costly body.

    The content type is matched loosely, to cover every parser's reading.
    """
    if "multipart" in content_type:
        raise HTTPException(415, "Nothing here takes a multipart body. Send JSON or a plain form.")
    if "urlencoded" in content_type:
        _check_form(body)
    if len(body) > MOST_JSON_CONTAINERS:
        text = body.decode(json.detect_encoding(body), errors="replace")
        if count_containers(text) > MOST_JSON_CONTAINERS:
            raise HTTPException(
                413,
                f"The request has over {MOST_JSON_CONTAINERS:,} JSON objects and arrays. "
                "Send fewer jobs at a time, or store the data elsewhere and pass its address.",
            )


def _check_form(body: bytes) -> None:
    if body.count(b"&") >= MOST_FORM_FIELDS:
        raise HTTPException(413, f"The form has over {MOST_FORM_FIELDS:,} fields.")
    for field in body.split(b"&"):
        if len(field) > LARGEST_FORM_FIELD_BYTES:
            raise HTTPException(
                413, f"A field of the form is over {LARGEST_FORM_FIELD_BYTES // 2**20} MiB."
            )
        if _BROKEN_ESCAPE.search(field):  # Broken escapes are many times slower to decode.
            raise HTTPException(400, "The form has a % that begins no escape. Write it as %25.")


def count_containers(text: str) -> int:
    """How many objects and arrays JSON text has, found without building them."""
    text = text.replace("\\\\", "").replace('\\"', "")  # Each quote that is left bounds a string.
    count = quotes = 0
    for at in range(0, len(text), _PIECE):
        parts = text[at : at + _PIECE].split('"')
        outside = "".join(parts[quotes % 2 :: 2])
        count += outside.count("{") + outside.count("[")
        quotes += len(parts) - 1
    return count
