"""An operation's events and its stream, live. A reader can resume on any server."""

import json
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from sse_starlette import EventSourceResponse

from holdover.producers.client.following.follower import Reading
from holdover.producers.web.api.conventions import User, api_router
from holdover.producers.web.auth.revocations import Revocations
from holdover.producers.web.site import Caller, TheCaller
from holdover.records import to_json
from holdover.stream_parts import Cursor, EventPart, StreamPart

router = api_router()

_AS_EVENTS: dict[str, Any] = {
    "response_class": EventSourceResponse,
    "status_code": 200,
    "responses": {
        200: {"content": {"text/event-stream": {}}},
        204: {"description": "The stream has ended, and there are no more events"},
    },
}


@router.get("/operations/{operation_id:name}/events", **_AS_EVENTS)
async def events(
    operation_id: str,
    request: Request,
    caller: TheCaller,
    last_event_id: Annotated[int | None, Header()] = None,
    after: int = 0,
    user: User = None,
) -> Response:
    """Server-sent events, until the operation ends. Each one's `id` is its number."""
    seen = Cursor(max(0, after if last_event_id is None else last_event_id))
    reading = Reading(
        operation_id, caller.acting_for(user), seen, through_questions=True, only_events=True
    )
    return await _respond(request, caller, reading, _as_event, b"")


@router.get("/operations/{operation_id:name}/stream", **_AS_EVENTS)
async def stream(
    operation_id: str,
    request: Request,
    caller: TheCaller,
    last_event_id: Annotated[str | None, Header()] = None,
    after: Annotated[str | None, Query(description="The cursor of the last part read")] = None,
    through_questions: bool = False,
    user: User = None,
) -> Response:
    """Tokens, custom events, updates and events, until the operation ends or asks.

    Each server-sent event is one part, and its `id` is the part's cursor. One named `end` is last.
    """
    seen = Cursor.parse(last_event_id or after)
    reading = Reading(operation_id, caller.acting_for(user), seen, through_questions)
    return await _respond(request, caller, reading, _as_part, b"event: end\r\ndata: {}\r\n\r\n")


async def _respond(
    request: Request,
    caller: Caller,
    reading: Reading,
    written: Callable[[Any], str],
    ending: bytes,
) -> Response:
    if (pages := await caller.site.backend.follower.open(reading)) is None:
        return Response(status_code=204)  # This tells a browser not to connect again.
    revocations: Revocations = request.app.state.revocations

    async def body() -> AsyncIterator[bytes]:
        with revocations.watching(request, caller) as access:
            while page := await access.while_valid(anext(pages, None)):
                yield "".join(map(written, page)).encode()  # A whole page goes out in one write.
            if ending and not access.is_revoked:
                yield ending

    return EventSourceResponse(body())


def _as_event(part: EventPart) -> str:
    return _frame(part.event.number, to_json(part.event))


def _as_part(part: StreamPart) -> str:
    return _frame(part.cursor, to_json(part) if isinstance(part, EventPart) else vars(part))


def _frame(name: object, data: Any) -> str:
    return f"id: {name}\r\ndata: {json.dumps(data)}\r\n\r\n"
