"""An operation's page, and the actions on it: cancel, retry and fork."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from holdover.digest import digest
from holdover.errors import Conflict, NotFound
from holdover.ledger import descendants, transcripts
from holdover.ledger.questions.answers import may_answer
from holdover.producers import delay_wording, wait_wording
from holdover.producers.client.operation_ids import new_operation_id
from holdover.producers.web import path_names  # noqa: F401 - it registers `{id:name}`.
from holdover.producers.web.display import operation_url
from holdover.producers.web.inbox import timeline, wording
from holdover.producers.web.pages import live_page, page, require_csrf
from holdover.producers.web.site import Caller, TheCaller
from holdover.records import Operation, to_json

router = APIRouter(include_in_schema=False)

MOST_ENTRIES = 1000
MOST_DESCENDANTS = 200


@router.get("/operations/{operation_id:name}")
def by_path(operation_id: str) -> Response:
    """Redirects the address that people guess to the operation's page."""
    return RedirectResponse(operation_url(operation_id), 303)


@router.get("/operation")
def show(id: str, request: Request, caller: TheCaller) -> Response:
    user, operation = caller.acting_for(), _operation(caller, id)
    events = caller.client.history(id, user=user)
    checkpoint_id, streams = caller.site.database.read(transcripts.progress_of, id)

    def items() -> Iterator[timeline.Item]:
        """Builds the timeline lazily, as most requests only ask whether the page has changed."""
        entries = caller.client.transcript(id, limit=MOST_ENTRIES + 1, user=user)
        yield from timeline.items(
            events, entries[:MOST_ENTRIES], has_more=len(entries) > MOST_ENTRIES
        )

    children, has_more = caller.site.database.read(descendants.tree, id, MOST_DESCENDANTS)
    state: list[object] = [operation.updated_at, operation.status, operation.delay, checkpoint_id]
    state += [operation.parent, operation.waiting_for, children, has_more]
    return live_page(
        request,
        "operation.html",
        digest(len(events), to_json(state)),
        operation=operation,
        submitter=events[0].data.get("by"),
        forks=[event.data["into"] for event in events if "into" in event.data],
        streams=streams,
        why=delay_wording.wording_of(operation),
        waits=wait_wording.wordings_of(operation.waiting_for),
        children=children,
        has_more_children=has_more,
        items=items(),
        answerable=[each for each in operation.questions if may_answer(each, operation.user, user)],
        wording=wording,
    )


@router.get("/operation/entry")
def entry(id: str, request: Request, caller: TheCaller) -> Response:
    return page(request, "entry.html", entry=caller.client.entry(id, user=caller.acting_for()))


@router.post("/operation/cancel", dependencies=[Depends(require_csrf)])
def cancel(id: str, caller: TheCaller) -> Response:
    with contextlib.suppress(Conflict):  # It has ended meanwhile, as its page will show.
        caller.client.cancel(id, user=caller.acting_for())
    return RedirectResponse(operation_url(id), 303)


@router.post("/operation/retry", dependencies=[Depends(require_csrf)])
def retry(id: str, caller: TheCaller, ended_at: Annotated[str, Form()] = "") -> Response:
    """Only the failure that the person saw is retried, however often the button is pressed."""

    def is_as_seen() -> bool:
        return _operation(caller, id).updated_at.isoformat() == ended_at

    try:
        if is_as_seen():
            caller.client.retry(id, user=caller.acting_for())
    except Conflict:
        if is_as_seen():
            raise
    return RedirectResponse(operation_url(id), 303)


@router.get("/operation/fork")
def offer_fork(id: str, request: Request, caller: TheCaller, before: int = 0) -> Response:
    """The fork's ID is in the form, so that sending it twice makes one fork."""
    operation = _operation(caller, id)
    if before:
        # This raises an error for a step that does not exist.
        caller.client.state(id, before, user=caller.acting_for())
    return page(request, "fork.html", operation=operation, step=before, new_id=new_operation_id())


@router.post("/operation/fork", dependencies=[Depends(require_csrf)])
def fork(
    id: str,
    caller: TheCaller,
    before: Annotated[int, Form()],
    new_id: Annotated[str, Form()],
    fresh_reads: Annotated[bool, Form()] = False,
) -> Response:
    user = caller.acting_for()
    caller.client.fork(id, before=before, new_id=new_id, fresh_reads=fresh_reads, user=user)
    return RedirectResponse(operation_url(new_id), 303)


def _operation(caller: Caller, operation_id: str) -> Operation:
    try:
        return caller.client.status(operation_id, user=caller.acting_for())
    except NotFound:  # The client's error would send people to the command line.
        raise NotFound("There is no such operation for you. It may be someone else's.") from None
