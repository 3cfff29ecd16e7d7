"""A thread's state: read, history, update and copy."""

import asyncio
import uuid
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from holdover.agent_server import editing, reaching, states
from holdover.agent_server.access import TheAccess
from holdover.agent_server.listing import selected
from holdover.agent_server.run_requests import CheckpointBody
from holdover.agent_server.server import TheServer
from holdover.agent_server.thread_views import as_json
from holdover.agent_server.wire import Body, respond
from holdover.errors import InvalidInput
from holdover.input_checks import check_value
from holdover.ledger.agent_server import copying, threads
from holdover.ledger.agent_server.scopes import Scope

router = APIRouter(tags=["threads"])

_THREAD = "/threads/{thread_id:name}"
_MOST_STATES = 1000
_Field = Literal[
    "values", "next", "tasks", "checkpoint", "metadata", "created_at", "parent_checkpoint",
    "interrupts",
]  # fmt: skip
_Selected = Annotated[list[_Field] | None, Query()]


class StateAt(Body):
    checkpoint: CheckpointBody
    subgraphs: bool | None = None
    select: list[_Field] | None = None


class HistoryPage(Body):
    limit: Annotated[int, Field(ge=1, le=_MOST_STATES)] = 10
    # An ID, a checkpoint, or a config with one.
    before: str | dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    checkpoint: CheckpointBody | None = None
    select: list[_Field] | None = None


class Update(Body):
    values: Any = None
    as_node: str | None = None
    checkpoint: CheckpointBody | None = None
    checkpoint_id: str | None = None


class Patch(Body):
    metadata: dict[str, Any]


@router.get(f"{_THREAD}/state")
async def get_state(
    thread_id: str,
    server: TheServer,
    access: TheAccess,
    subgraphs: bool = False,
    select: _Selected = None,
) -> Response:
    wanted = StateAt(checkpoint=CheckpointBody(), subgraphs=subgraphs, select=select)
    return await get_state_at(thread_id, wanted, server, access)


@router.get(f"{_THREAD}/state/{{checkpoint_id:name}}")
async def get_state_by_id(
    thread_id: str,
    checkpoint_id: str,
    server: TheServer,
    access: TheAccess,
    subgraphs: bool = False,
    select: _Selected = None,
) -> Response:
    checkpoint = CheckpointBody(checkpoint_id=checkpoint_id)
    wanted = StateAt(checkpoint=checkpoint, subgraphs=subgraphs, select=select)
    return await get_state_at(thread_id, wanted, server, access)


@router.post(f"{_THREAD}/state/checkpoint")
async def get_state_at(
    thread_id: str, body: StateAt, server: TheServer, access: TheAccess
) -> Response:
    thread, where = await reaching.thread(server, access, thread_id, "read"), body.checkpoint
    async with states.states_of(server, access, thread) as reading:
        state = await asyncio.to_thread(
            reading.state, _namespace(where), where.checkpoint_id, subgraphs=bool(body.subgraphs)
        )
    return respond(selected(state, body.select))


@router.get(f"{_THREAD}/history")
async def get_history(
    thread_id: str,
    server: TheServer,
    access: TheAccess,
    limit: Annotated[int, Query(ge=1, le=_MOST_STATES)] = 10,
    before: str | None = None,
) -> Response:
    return await search_history(thread_id, HistoryPage(limit=limit, before=before), server, access)


@router.post(f"{_THREAD}/history")
async def search_history(
    thread_id: str, body: HistoryPage, server: TheServer, access: TheAccess
) -> Response:
    thread = await reaching.thread(server, access, thread_id, "read")
    namespace, before = _namespace(body.checkpoint), _checkpoint_in(body.before)
    async with states.states_of(server, access, thread) as reading:

        def page() -> Response:
            if only := body.checkpoint and body.checkpoint.checkpoint_id:  # As in LangGraph.
                found = [reading.state(namespace, only, subgraphs=False)]
            else:
                found = reading.history(namespace, before, body.metadata or {}, body.limit)
            return respond([selected(state, body.select) for state in found])

        return await asyncio.to_thread(page)


@router.post(f"{_THREAD}/state")
async def update_state(
    thread_id: str, body: Update, server: TheServer, access: TheAccess
) -> Response:
    thread = await reaching.thread(server, access, thread_id, "update")
    await reaching.check_readable(server, access, thread_id)
    namespace = _namespace(body.checkpoint)
    start = (body.checkpoint and body.checkpoint.checkpoint_id) or body.checkpoint_id
    update = {"values": body.values, "as_node": body.as_node}
    written = await editing.edit(server, access, thread, [[update]], start, namespace)
    checkpoint = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": written}
    # The JavaScript SDK's types have `configurable`.
    return respond({"checkpoint": checkpoint, "configurable": checkpoint, "checkpoint_id": written})


@router.patch(f"{_THREAD}/state", status_code=204)
async def patch_state(thread_id: str, body: Patch, server: TheServer, access: TheAccess) -> None:
    """Change the thread's metadata, which is all that this route does."""
    check_value("metadata", body.metadata)
    asked = {"metadata": body.metadata}
    thread = await reaching.thread(server, access, thread_id, "update", asked)
    await server.write(threads.merge_metadata, thread, asked["metadata"])


@router.post(f"{_THREAD}/copy")
async def copy_thread(thread_id: str, server: TheServer, access: TheAccess) -> Response:
    original, copy_id = await reaching.thread(server, access, thread_id, "read"), uuid.uuid4()
    asked: dict[str, Any] = {"thread_id": copy_id, "metadata": dict(original.metadata)}
    await access.authorize("threads", "create", asked)
    who = access.user, access.by
    await server.write(copying.copy, original, str(copy_id), asked["metadata"], *who)
    return respond(
        await as_json(server, access, await server.read(threads.get, str(copy_id), Scope()))
    )


def _namespace(checkpoint: CheckpointBody | None) -> str:
    namespace = (checkpoint and checkpoint.checkpoint_ns) or ""
    if not namespace.isprintable():
        raise InvalidInput("A checkpoint_ns must be printable text.")
    return namespace


def _checkpoint_in(before: str | dict[str, Any] | None) -> str | None:
    match before:
        case None | str():
            return before
        case {"checkpoint_id": str(named)} | {"configurable": {"checkpoint_id": str(named)}}:
            return named
    raise InvalidInput("`before` is a checkpoint, or its ID.")
