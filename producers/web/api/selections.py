"""The routes that cancel, retry or export all the operations of a selection."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, StrictBool, StrictInt

from holdover.labels import MOST_LABELS, parsed
from holdover.producers import exports
from holdover.producers.client.sync_client import selection_of
from holdover.producers.exports import Format
from holdover.producers.web.api.conventions import Body, Label, User, api_router, as_json
from holdover.producers.web.site import TheCaller
from holdover.producers.web.user_limits import count_as_stream
from holdover.records import Changed, Status

router = api_router()

_MEDIA_TYPES = {Format.CSV: "text/csv", Format.JSONL: "application/jsonl"}
_CHARACTERS_PER_CHUNK = 2**16


class Many(Body):
    """A selection, which needs at least one of `labels`, `status`, `agent` and `thread`."""

    labels: dict[str, str] | None = Field(None, max_length=MOST_LABELS, fail_fast=True)
    status: Status | None = None
    agent: str | None = None
    thread: str | None = None
    dry_run: StrictBool = Field(False, description="Count the operations, and change nothing")
    at_most: StrictInt | None = Field(
        None, description="Change nothing if more than this many match"
    )


@router.post("/selections/cancel", response_model=Changed)
def cancel_many(given: Many, caller: TheCaller, user: User = None) -> Response:
    """Cancel the selected operations that are unfinished."""
    return as_json(caller.client.cancel_many(**dict(given), user=caller.acting_for(user)))


@router.post("/selections/retry", response_model=Changed)
def retry_many(given: Many, caller: TheCaller, user: User = None) -> Response:
    """Retry the selected operations that have failed or expired."""
    return as_json(caller.client.retry_many(**dict(given), user=caller.acting_for(user)))


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
    dependencies=[Depends(count_as_stream)],
)
def export(
    caller: TheCaller,
    form: Annotated[Format, Query(alias="format")] = Format.CSV,
    label: Label = None,
    status: Status | None = None,
    agent: str | None = None,
    thread: str | None = None,
    user: User = None,
) -> Response:
    """Operations with their results and labels, oldest first."""
    selection = selection_of(parsed(label), status, agent, thread, caller.acting_for(user))
    lines = exports.lines(caller.site.backend.export(selection), form)
    headers = {"Content-Disposition": f'attachment; filename="operations.{form}"'}
    return StreamingResponse(_in_chunks(lines), headers=headers, media_type=_MEDIA_TYPES[form])


def _in_chunks(lines: Iterator[str]) -> Iterator[str]:
    """Joins lines into chunks, because each item of a response costs a trip to a thread."""
    chunk = ""
    for line in lines:
        if len(chunk := chunk + line) >= _CHARACTERS_PER_CHUNK:
            yield chunk
            chunk = ""
    yield chunk
