"""Creates, reads, changes and deletes threads."""

import asyncio
import contextlib
import uuid
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Response
from pydantic import Field

from holdover.agent_server import editing, reaching
from holdover.agent_server.access import Access, TheAccess
from holdover.agent_server.editing import CommandBody
from holdover.agent_server.ids import as_uuid, check_uuid
from holdover.agent_server.server import Server, TheServer
from holdover.agent_server.thread_views import as_json
from holdover.agent_server.wire import Body, respond
from holdover.config.langgraph.storage import Minutes
from holdover.errors import Conflict, HoldoverError, InvalidInput, NotFound, shortened
from holdover.input_checks import check_value
from holdover.ledger.agent_server import deleting, threads
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql.project import PruneStrategy, Ttl
from holdover.ledger.sql.transaction import Transaction

router = APIRouter()


class TtlBody(Body):
    ttl: Minutes
    strategy: PruneStrategy = "delete"


class UpdateBody(Body):
    metadata: dict[str, Any] | None = None
    ttl: TtlBody | None = None

    def for_handler(self, thread_id: str) -> dict[str, Any]:
        check_value("metadata", self.metadata)
        ttl = {"ttl": self.ttl.model_dump()} if self.ttl else {}
        return {"thread_id": as_uuid(thread_id), "metadata": self.metadata or {}} | ttl

    @property
    def time_to_live(self) -> Ttl | None:
        return Ttl(self.ttl.ttl, self.ttl.strategy) if self.ttl else None


class StateUpdateBody(Body):
    values: Any = None
    command: CommandBody | None = None
    as_node: str


class SuperstepBody(Body):
    updates: Annotated[list[StateUpdateBody], Field(min_length=1)]


class CreateBody(UpdateBody):
    thread_id: str | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None
    supersteps: Annotated[list[SuperstepBody], Field(max_length=1000)] | None = None


class PruneBody(Body):
    thread_ids: Annotated[list[str], Field(max_length=1000)]
    strategy: PruneStrategy = "delete"


@router.post("/threads")
async def create(server: TheServer, access: TheAccess, body: CreateBody | None = None) -> Response:
    body = body or CreateBody()
    thread_id = body.thread_id or str(uuid.uuid4())
    check_uuid("thread", thread_id)
    asked = body.for_handler(thread_id)
    asked["if_exists"] = body.if_exists or "raise"
    scope = await access.authorize("threads", "create", asked)
    thread = await server.write(
        threads.create, thread_id, access.user, asked["metadata"], ttl=body.time_to_live
    )
    if thread is None and body.if_exists == "do_nothing":
        with contextlib.suppress(NotFound):
            thread = await server.read(threads.get, thread_id, scope)
    elif thread and body.supersteps:
        thread = await _with_state(server, access, thread, body.supersteps)
    if thread is None:
        raise Conflict(f"The thread {thread_id} exists. Choose another ID.")
    return respond(await as_json(server, access, thread))


async def _with_state(
    server: Server, access: Access, thread: Thread, supersteps: list[SuperstepBody]
) -> Thread:
    """Give a new thread its first state, and delete the thread if that is refused."""
    steps = [step.model_dump(exclude_unset=True) for step in supersteps]
    try:
        await editing.apply_supersteps(server, access, thread, steps)
    except HoldoverError:
        await remove(server, access, thread)
        raise
    return await server.read(threads.get, thread.thread_id, Scope())


@router.get("/threads/{thread_id}")
async def get(
    server: TheServer,
    access: TheAccess,
    thread_id: str,
    include: Annotated[list[str] | None, Query()] = None,
) -> Response:
    extras = {name for given in include or () for name in given.split(",") if name}
    if others := extras - {"ttl"}:
        raise InvalidInput(f"`include` takes only 'ttl', not {shortened(min(others))!r}.")
    thread = await reaching.thread(server, access, thread_id, "read")
    shown = await as_json(server, access, thread)
    if extras and (found := await server.read(threads.ttl_of, thread)):
        ttl, expires_at = found
        about = {"strategy": ttl.strategy, "ttl_minutes": ttl.minutes}
        shown["ttl"] = about | {"expires_at": expires_at.isoformat()}
    return respond(shown)


@router.patch("/threads/{thread_id}")
async def update(
    server: TheServer,
    access: TheAccess,
    thread_id: str,
    body: UpdateBody,
    prefer: Annotated[str, Header()] = "",
) -> Response:
    asked = body.for_handler(thread_id)
    thread = await reaching.thread(server, access, thread_id, "update", asked)

    def change(tx: Transaction) -> Thread:
        threads.merge_metadata(tx, thread, asked["metadata"])
        if ttl := body.time_to_live:
            threads.set_ttl(tx, thread, ttl)
        return threads.get(tx, thread_id, Scope())

    changed = await server.write(change)
    if "return=minimal" in prefer:
        return Response(status_code=204)
    return respond(await as_json(server, access, changed))


@router.delete("/threads/{thread_id}", status_code=204)
async def delete(server: TheServer, access: TheAccess, thread_id: str) -> None:
    thread = await reaching.thread(server, access, thread_id, "delete")
    if not await remove(server, access, thread):
        raise threads.no_such_thread(thread_id)


@router.post("/threads/prune")
async def prune(server: TheServer, access: TheAccess, body: PruneBody) -> Response:
    """Prune threads, skipping any that does not exist.

    One that is out of reach refuses them all.
    """
    found = []
    for thread_id in dict.fromkeys(body.thread_ids):
        scope = await access.authorize("threads", "delete", {"thread_id": as_uuid(thread_id)})
        try:
            found.append(await server.read(threads.get, thread_id, scope))
        except NotFound:
            if scope.user is not None or scope.filters:
                raise
    count = 0
    for thread in found:
        if body.strategy == "keep_latest":
            await asyncio.to_thread(deleting.keep_latest, server.database, thread.thread)
        count += body.strategy == "keep_latest" or await remove(server, access, thread)
    return respond({"pruned_count": count})


async def remove(server: Server, access: Access, thread: Thread) -> bool:
    """Delete a thread. Returns False if another request has just deleted it."""
    try:
        await server.write(deleting.delete, thread, access.user, access.by)
    except NotFound:
        return False
    await asyncio.to_thread(deleting.erase, server.database, thread.thread)
    return True
