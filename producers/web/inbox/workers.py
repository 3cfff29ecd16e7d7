"""The operators' list of workers."""

from fastapi import APIRouter, Request, Response

from holdover.digest import digest
from holdover.producers.web.pages import live_page
from holdover.producers.web.site import TheCaller
from holdover.records import to_json

router = APIRouter(include_in_schema=False)


@router.get("/workers")
def workers(request: Request, caller: TheCaller) -> Response:
    caller.require_operator()
    found = list(caller.client.workers())
    return live_page(request, "workers.html", digest(to_json(found)), workers=found)
