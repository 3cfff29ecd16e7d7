"""The routes that read what a job did, and run it again from the middle."""

from typing import Annotated, Any

from fastapi import Path, Query, Response
from pydantic import Field, StrictBool, StrictInt

from holdover.ledger.requests import forking
from holdover.producers.web.api.conventions import (
    Body,
    Limit,
    User,
    api_router,
    as_json,
)
from holdover.producers.web.api.routes import check_context
from holdover.producers.web.site import TheCaller
from holdover.records import Entry, Operation

router = api_router()

After = Annotated[
    str | None, Query(description="The `entry_id` of the last entry of the page before")
]
Whole = Annotated[bool, Query(description="Do not shorten long values")]


class Fork(Body):
    before: StrictInt = Field(default=0, description="The first step to run again")
    new_id: str | None = None
    input: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    fresh_reads: StrictBool = False
    stream: StrictBool | None = None


@router.get("/operations/{operation_id:name}/transcript", response_model=list[Entry])
def transcript(
    operation_id: str,
    caller: TheCaller,
    after: After = None,
    limit: Limit = 200,
    whole: Whole = False,
    user: User = None,
) -> Response:
    """What the job did, in order. A page that is not full is the last."""
    user = caller.acting_for(user)
    return as_json(
        caller.client.transcript(operation_id, after=after, limit=limit, whole=whole, user=user)
    )


@router.get("/threads/{thread:name}/transcript", response_model=list[Entry])
def thread_transcript(
    thread: str,
    caller: TheCaller,
    after: After = None,
    limit: Limit = 200,
    whole: Whole = False,
    user: User = None,
) -> Response:
    """The conversation, on its newest branch."""
    user = caller.acting_for(user)
    return as_json(
        caller.client.transcript(thread=thread, after=after, limit=limit, whole=whole, user=user)
    )


@router.get("/entries/{entry_id:name}", response_model=Entry)
def entry(entry_id: str, caller: TheCaller, user: User = None) -> Response:
    """One entry of a transcript, with nothing cut."""
    return as_json(caller.client.entry(entry_id, user=caller.acting_for(user)))


@router.get("/operations/{operation_id:name}/state/{step}", response_model=dict[str, Any])
def state(
    operation_id: str, step: Annotated[int, Path()], caller: TheCaller, user: User = None
) -> Response:
    """The graph's state after that step."""
    return as_json(caller.client.state(operation_id, step, user=caller.acting_for(user)))


@router.post("/operations/{operation_id:name}/fork", response_model=Operation, status_code=202)
def fork(
    operation_id: str, caller: TheCaller, given: Fork | None = None, user: User = None
) -> Response:
    """Run the job again from one of its steps. The same `new_id` and fields give the same fork."""
    given, user = given or Fork(), caller.acting_for(user)
    agent, context = caller.client.status(operation_id, user=user).agent, given.context or {}
    # New input makes this a new job, so the caller must be allowed the context it inherits.
    if given.input is not None:
        context = caller.site.database.read(forking.context_of, operation_id) | context
    check_context(caller, agent, context)
    return as_json(caller.client.fork(operation_id, **dict(given), user=user), 202)
