"""Operations, their timelines, and the workers that run them."""

from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from holdover.digest import digest
from holdover.errors import NotFound
from holdover.ledger.questions.answers import may_answer
from holdover.producers import delay_wording
from holdover.producers.web import guards  # noqa: F401 - routes need its `name` convertor.
from holdover.producers.web.display import operation_url
from holdover.producers.web.inbox import timeline, wording
from holdover.producers.web.pages import live_page, page, require_csrf
from holdover.producers.web.site import TheCaller
from holdover.records import Status, to_json

router = APIRouter(include_in_schema=False)

PAGE = 50


@router.get("/operations")
def listing(
    request: Request,
    caller: TheCaller,
    status: str = "",
    agent: str = "",
    user: str = "",
    before: str = "",
) -> Response:
    filters = {"status": status, "agent": agent.strip(), "user": user.strip()}
    chosen = {name: value for name, value in filters.items() if value}
    found = caller.client.list(
        status=chosen.get("status"),
        agent=chosen.get("agent"),
        user=caller.acting_for(chosen.get("user")),
        before=before or None,
        limit=PAGE + 1,
    )
    older = len(found) > PAGE and urlencode(chosen | {"before": found[PAGE - 1].operation_id})
    return page(
        request,
        "operations.html",
        operations=found[:PAGE],
        why_delayed=delay_wording.wording_of,
        chosen=chosen,
        statuses=list(Status),
        agents=sorted({*caller.site.config.agents, filters["agent"]} - {""}),
        older=older and f"/operations?{older}",
        newest=before and f"/operations?{urlencode(chosen)}",
    )


@router.get("/operations/{operation_id:name}")
def by_path(operation_id: str) -> Response:
    """The address that people guess."""
    return RedirectResponse(operation_url(operation_id), 303)


@router.get("/operation")
def show(id: str, request: Request, caller: TheCaller) -> Response:
    user = caller.acting_for()
    try:
        operation = caller.client.status(id, user=user)
    except NotFound:  # Its own message sends people to the command line.
        raise NotFound("There is no such operation for you. It may be someone else's.") from None
    events = caller.client.history(id, user=user)
    return live_page(
        request,
        "operation.html",
        digest(len(events), to_json([operation.updated_at, operation.status, operation.delay])),
        operation=operation,
        why=delay_wording.wording_of(operation),
        entries=timeline.entries(events),
        answerable=[each for each in operation.questions if may_answer(each, operation.user, user)],
        wording=wording,
    )


@router.post("/operation/cancel", dependencies=[Depends(require_csrf)])
def cancel(id: str, caller: TheCaller) -> Response:
    caller.client.cancel(id, user=caller.acting_for())
    return RedirectResponse(operation_url(id), 303)


@router.post("/operation/retry", dependencies=[Depends(require_csrf)])
def retry(id: str, caller: TheCaller) -> Response:
    caller.client.retry(id, user=caller.acting_for())
    return RedirectResponse(operation_url(id), 303)


@router.get("/workers")
def workers(request: Request, caller: TheCaller) -> Response:
    caller.require_operator()
    found = list(caller.client.workers())
    return live_page(request, "workers.html", digest(to_json(found)), workers=found)
