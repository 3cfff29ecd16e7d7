"""Searches and counts threads."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from pydantic import Field

from holdover.agent_server import thread_views
from holdover.agent_server.access import Access, TheAccess
from holdover.agent_server.ids import as_uuid
from holdover.agent_server.listing import PageBody, selected
from holdover.agent_server.server import Server, TheServer
from holdover.agent_server.thread_views import as_json
from holdover.agent_server.wire import Body, respond
from holdover.errors import InvalidInput
from holdover.input_checks import check_name, check_value
from holdover.ledger.agent_server import thread_searches
from holdover.ledger.agent_server.records import Thread, ThreadStatus
from holdover.ledger.agent_server.searching import Page
from holdover.ledger.agent_server.thread_searches import Wanted
from holdover.ledger.metadata.containment import contains

router = APIRouter()

# A state is stored as its graph's checkpoints, so `values` is compared one thread at a time.
MOST_STATES_COMPARED = 2000

Times = Literal["created_at", "updated_at", "state_updated_at"]
SortBy = Literal["thread_id", "status", Times]
Selectable = Literal[SortBy, "metadata", "config", "context", "values", "interrupts"]


class CountBody(Body):
    metadata: dict[str, Any] | None = None
    values: dict[str, Any] | None = None
    status: ThreadStatus | None = None


class SearchBody(CountBody, PageBody):
    ids: Annotated[list[str], Field(max_length=10_000)] | None = None
    sort_by: SortBy | None = None
    select: list[Selectable] | None = None
    extract: Annotated[dict[str, str], Field(max_length=10)] | None = None


@router.post("/threads/search")
async def search(server: TheServer, access: TheAccess, body: SearchBody) -> Response:
    paths = {name: thread_views.parse_path(path) for name, path in (body.extract or {}).items()}
    for thread_id in (ids := body.ids or []):
        check_name("thread's ID", thread_id)
    more = {"limit": body.limit, "offset": body.offset, "ids": list(map(as_uuid, ids)) or None}
    wanted = replace(await _wanted(access, body, more), ids=ids)
    page = body.page(body.sort_by or "updated_at")
    if body.values:
        found = await _with_values(server, access, wanted, body.values, page)
    else:
        found = await server.read(thread_searches.search, wanted, page)
    needed = [*body.select, *(str(path[0]) for path in paths.values())] if body.select else None
    shown = []
    for thread in found[: body.limit]:
        whole = await as_json(server, access, thread, needed)
        extracted = {name: thread_views.extract(whole, path) for name, path in paths.items()}
        shown.append(selected(whole, body.select) | ({"extracted": extracted} if paths else {}))
    return body.respond(shown, len(found))


@router.post("/threads/count")
async def count(server: TheServer, access: TheAccess, body: CountBody) -> Response:
    wanted = await _wanted(access, body, {"limit": 0, "offset": 0})
    if not body.values:
        return respond(await server.read(thread_searches.count, wanted))
    if await server.read(thread_searches.count, wanted) > MOST_STATES_COMPARED:
        raise _too_many_states()
    everything = Page("updated_at", limit=MOST_STATES_COMPARED + 1)
    return respond(len(await _with_values(server, access, wanted, body.values, everything)))


async def _wanted(access: Access, body: CountBody, more: dict[str, Any]) -> Wanted:
    check_value("filter", [body.metadata, body.values])
    asked = more | {"metadata": body.metadata or {}, "values": body.values or {}}
    asked["status"] = body.status
    scope = await access.authorize("threads", "search", asked)
    return Wanted(scope, asked["metadata"], status=body.status)


async def _with_values(
    server: Server, access: Access, wanted: Wanted, values: dict[str, Any], page: Page
) -> list[Thread]:
    """Return a page of the threads whose state contains `values`.

    It compares what the caller would be shown, so that no search gives a hidden value away.
    """
    first = replace(page, offset=0, limit=MOST_STATES_COMPARED + 1)
    found: list[Thread] = []
    for number, thread in enumerate(await server.read(thread_searches.search, wanted, first)):
        if number == MOST_STATES_COMPARED:
            raise _too_many_states()
        if contains((await as_json(server, access, thread, ["values"]))["values"], values):
            found.append(thread)
        if len(found) == page.offset + page.limit:
            break
    return found[page.offset :]


def _too_many_states() -> InvalidInput:
    return InvalidInput(
        f"`values` would have to be compared with over {MOST_STATES_COMPARED:,} threads. "
        "Narrow them down with `metadata`, `status` or `ids`."
    )
