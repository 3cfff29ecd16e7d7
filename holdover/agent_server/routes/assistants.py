"""Creates, reads, changes, searches and deletes assistants."""

import contextlib
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Response
from pydantic import Field

from holdover.agent_server.access import Access, TheAccess
from holdover.agent_server.ids import as_uuid, check_uuid
from holdover.agent_server.listing import Limit, Offset, PageBody, selected
from holdover.agent_server.routes import threads
from holdover.agent_server.run_requests import ConfigBody, allowed_context
from holdover.agent_server.server import Server, TheServer
from holdover.agent_server.visibility import context_for
from holdover.agent_server.wire import Body, respond
from holdover.errors import Conflict, NotFound, shortened, suggest
from holdover.input_checks import check_given, check_value
from holdover.ledger.agent_server import assistants, thread_searches
from holdover.ledger.agent_server.assistants import Wanted
from holdover.ledger.agent_server.records import Assistant
from holdover.ledger.agent_server.searching import Page
from holdover.ledger.sql.transaction import Transaction


async def _store_own(server: TheServer) -> None:
    if await server.read(assistants.unstored):
        await server.write(assistants.store_own)


router = APIRouter(dependencies=[Depends(_store_own)])

SortBy = Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"]
Selectable = Literal[SortBy, "description", "config", "context", "metadata", "version"]


class UpdateBody(Body):
    graph_id: str | None = None
    name: str | None = None
    description: str | None = None
    config: ConfigBody | None = None
    context: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None

    def for_handler(self, assistant_id: str) -> dict[str, Any]:
        given = dict(self) | {"metadata": self.metadata or {}, "name": self.name or None}
        given["config"] = {k: v for k, v in self.config or () if v is not None}
        check_value("assistant", given)
        return given | {"assistant_id": as_uuid(assistant_id)}


class CreateBody(UpdateBody):
    graph_id: str
    assistant_id: str | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None


class CountBody(Body):
    metadata: dict[str, Any] | None = None
    graph_id: str | None = None
    name: str | None = None


class SearchBody(CountBody, PageBody):
    sort_by: SortBy | None = None
    select: list[Selectable] | None = None


class VersionsBody(Body):
    metadata: dict[str, Any] | None = None
    limit: Limit = 10
    offset: Offset = 0


class LatestBody(Body):
    version: Annotated[int, Field(ge=0, lt=2**31)]


@router.post("/assistants")
async def create(server: TheServer, access: TheAccess, body: CreateBody) -> Response:
    assistant_id = body.assistant_id or access.new_id()
    check_uuid("assistant", assistant_id)
    asked = body.for_handler(assistant_id) | {"name": body.name or "Untitled"}
    scope = await access.authorize("assistants", "create", asked)
    nothing: dict[str, Any] = {"description": None, "config": {}, "context": {}, "metadata": {}}
    settings = _settings(server, access, nothing, asked)
    if made := await server.write(assistants.create, assistant_id, access.user, settings):
        return respond(_as_json(server, access, made))
    if body.if_exists == "do_nothing" or not body.assistant_id:  # A graph may be replayed.
        with contextlib.suppress(NotFound):
            return respond(
                _as_json(server, access, await server.read(assistants.read, assistant_id, scope))
            )
    raise Conflict(f"The assistant {assistant_id} exists. Choose another ID.")


@router.post("/assistants/search")
async def search(server: TheServer, access: TheAccess, body: SearchBody) -> Response:
    wanted = await _wanted(server, access, body, body.limit, body.offset)
    found = await server.read(assistants.search, wanted, body.page(body.sort_by or "created_at"))
    return body.respond(
        [selected(_as_json(server, access, each), body.select) for each in found], len(found)
    )


@router.post("/assistants/count")
async def count(server: TheServer, access: TheAccess, body: CountBody) -> Response:
    return respond(await server.read(assistants.count, await _wanted(server, access, body, 0, 0)))


@router.get("/assistants/{assistant_id}")
async def get(server: TheServer, access: TheAccess, assistant_id: str) -> Response:
    return respond(_as_json(server, access, await readable(server, access, assistant_id)))


@router.patch("/assistants/{assistant_id}")
async def update(
    server: TheServer, access: TheAccess, assistant_id: str, body: UpdateBody
) -> Response:
    asked = body.for_handler(_id_of(server, assistant_id))
    scope = await access.authorize("assistants", "update", asked)
    if body.config is None and not asked["config"]:
        asked["config"] = None

    def change(tx: Transaction) -> Assistant:
        old = assistants.lock(tx, assistant_id, scope)
        return assistants.update(tx, old, _settings(server, access, vars(old), asked))

    return respond(_as_json(server, access, await server.write(change)))


@router.delete("/assistants/{assistant_id}", status_code=204)
async def delete(
    server: TheServer, access: TheAccess, assistant_id: str, delete_threads: bool = False
) -> None:
    assistant_id = _id_of(server, assistant_id)
    scope = await access.authorize("assistants", "delete", {"assistant_id": as_uuid(assistant_id)})
    # The threads go first, so that the request can be made again if it is cut short.
    if delete_threads:
        await server.write(assistants.lock, assistant_id, scope)
        await _delete_threads(server, access, assistant_id)
    await server.write(lambda tx: assistants.delete(tx, assistants.lock(tx, assistant_id, scope)))


@router.post("/assistants/{assistant_id}/versions")
async def versions(
    server: TheServer, access: TheAccess, assistant_id: str, body: VersionsBody
) -> Response:
    check_value("metadata", body.metadata)
    assistant = await readable(server, access, assistant_id)
    wanted = body.metadata or {}, body.offset, body.limit
    found = await server.read(assistants.versions, assistant, *wanted)
    return respond([_as_seen(server, access, each) for each in found])


@router.post("/assistants/{assistant_id}/latest")
async def set_latest(
    server: TheServer, access: TheAccess, assistant_id: str, body: LatestBody
) -> Response:
    asked = {"assistant_id": as_uuid(_id_of(server, assistant_id)), "version": body.version}
    scope = await access.authorize("assistants", "update", asked)
    changed = await server.write(
        lambda tx: assistants.set_latest(tx, assistants.lock(tx, assistant_id, scope), body.version)
    )
    return respond(_as_json(server, access, changed))


async def readable(server: Server, access: Access, id_or_graph: str) -> Assistant:
    assistant_id = _id_of(server, id_or_graph)
    scope = await access.authorize("assistants", "read", {"assistant_id": as_uuid(assistant_id)})
    return await server.read(assistants.read, id_or_graph, scope)


def _as_json(server: Server, access: Access, assistant: Assistant) -> dict[str, Any]:
    return _as_seen(server, access, {k: v for k, v in vars(assistant).items() if k != "user"})


def _as_seen(server: Server, access: Access, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of an assistant, or of one of its versions, as the caller may see them."""
    shown = {k: v.isoformat() if isinstance(v, datetime) else v for k, v in fields.items()}
    context = context_for(server.config, access, fields["graph_id"], fields["context"])
    return shown | {"context": context, "config": _with_context(fields["config"], context)}


def _with_context(config: dict[str, Any], context: dict[str, Any]) -> dict[str, Any]:
    rest = {name: value for name, value in config.items() if name != "configurable"}
    return rest | ({"configurable": context} if context else {})


def _id_of(server: Server, id_or_graph: str) -> str:
    if id_or_graph in server.config.agents:
        return assistants.id_of(id_or_graph)
    check_uuid("assistant", id_or_graph)
    return id_or_graph


def _settings(
    server: Server, access: Access, old: dict[str, Any], asked: dict[str, Any]
) -> dict[str, Any]:
    """Merge changes into an assistant's settings.

    As on the Agent Server, `context` and `config.configurable` are the same thing.
    """
    new = {
        name: old[name] if asked.get(name) is None else asked[name]
        for name in ("graph_id", "name", "description", "config", "context")
    }
    _check_graph(server, new["graph_id"])
    check_given({"assistant's name": new["name"]})
    context, configurable = asked["context"], (asked["config"] or {}).get("configurable")
    if context and configurable and context != configurable:
        raise HTTPException(400, "Give either a `context` or `config.configurable`, not both.")
    if context is not None or configurable is not None or new["graph_id"] != old.get("graph_id"):
        given = context or configurable or (new["context"] if configurable is None else {})
        new["context"] = allowed_context(server, access, new["graph_id"], given)
        new["config"] = _with_context(new["config"], new["context"])
    return new | {"metadata": old["metadata"] | asked["metadata"]}


def _check_graph(server: Server, name: str) -> None:
    if name not in server.config.agents:
        nearest = suggest(name, server.config.agents)
        raise NotFound(f"There is no graph {shortened(name)!r}. {nearest}")


async def _wanted(
    server: Server, access: Access, body: CountBody, limit: int, offset: int
) -> Wanted:
    check_value("metadata", body.metadata)
    name = (body.name or "").strip() or None
    check_given({"name": name})
    asked: dict[str, Any] = {"graph_id": body.graph_id, "metadata": body.metadata or {}}
    asked |= {"limit": limit, "offset": offset}
    scope = await access.authorize("assistants", "search", asked)
    if body.graph_id:
        _check_graph(server, body.graph_id)
    return Wanted(scope, asked["metadata"], body.graph_id, name)


async def _delete_threads(server: Server, access: Access, assistant_id: str) -> None:
    """Delete the threads on which the assistant ran last, as far as the caller may."""
    reach = await access.authorize("threads", "search", {"metadata": {}, "limit": 0, "offset": 0})
    wanted = thread_searches.Wanted(reach, {"assistant_id": assistant_id})
    kept = 0
    while found := await server.read(
        thread_searches.search, wanted, Page("created_at", offset=kept, limit=100)
    ):
        for thread in found:
            asked = {"thread_id": as_uuid(thread.thread_id)}
            scope = await access.authorize("threads", "delete", asked)
            if scope.admits(thread.user, thread.metadata):
                await threads.remove(server, access, thread)
            else:
                kept += 1
