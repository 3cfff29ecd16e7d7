"""An operation's events, live. They are read from the ledger, so any server can go on with them."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Request, Response
from sse_starlette import EventSourceResponse

from holdover.errors import InvalidInput, Unavailable
from holdover.producers.web.api.routes import User, api_router
from holdover.producers.web.auth.middleware import identify
from holdover.producers.web.site import Caller, TheCaller
from holdover.records import Status, to_json

router = api_router()

_PAUSE_SECONDS = 0.25
_IDENTIFY_AGAIN_SECONDS = 2


@router.get(
    "/operations/{operation_id:name}/events",
    response_class=EventSourceResponse,
    status_code=200,
    responses={
        200: {"content": {"text/event-stream": {}}},
        204: {"description": "The operation has ended, and there are no more events"},
    },
)
def events(
    operation_id: str,
    request: Request,
    caller: TheCaller,
    last_event_id: Annotated[int | None, Header()] = None,
    after: int = 0,
    user: User = None,
) -> Response:
    """Server-sent events, until the operation ends. Each one's `id` is its number."""
    user, seen = caller.acting_for(user), after if last_event_id is None else last_event_id
    status = caller.client.status(operation_id, user=user).status
    from_the_last_seen = caller.client.history(operation_id, after=seen - 1, user=user)
    if not from_the_last_seen:
        raise InvalidInput(f"Operation {operation_id!r} has no event {seen} to go on from.")
    if status.finished and from_the_last_seen[-1].number == seen:
        return Response(status_code=204)  # This tells a browser not to connect again.
    return EventSourceResponse(_follow(request, caller, operation_id, user, seen, status))


async def _follow(
    request: Request, caller: Caller, operation_id: str, user: str | None, seen: int, status: Status
) -> AsyncIterator[dict[str, str]]:
    identified_at = time.monotonic()
    while True:
        try:
            if time.monotonic() - identified_at > _IDENTIFY_AGAIN_SECONDS:
                if await identify(caller.site, request) is None:
                    return
                identified_at = time.monotonic()
            news = await asyncio.to_thread(
                caller.client.history, operation_id, after=seen, user=user
            )
        except Unavailable:
            await asyncio.sleep(1)
            continue
        for event in news:
            seen, status = event.number, Status(event.data.get("status", status))
            yield {"id": str(event.number), "data": json.dumps(to_json(event))}
        if status.finished:
            return
        await asyncio.sleep(_PAUSE_SECONDS)
