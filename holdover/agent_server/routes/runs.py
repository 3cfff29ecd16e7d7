"""Runs: create, wait, list, join, cancel and delete."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from holdover.agent_server import joining, reaching, run_requests
from holdover.agent_server.access import Access, TheAccess
from holdover.agent_server.ids import as_uuid
from holdover.agent_server.listing import selected
from holdover.agent_server.run_requests import RunBody
from holdover.agent_server.run_views import Selectable, as_json, as_seen
from holdover.agent_server.server import Server, TheServer
from holdover.agent_server.stream_guard import StreamGuard, TheStreamGuard
from holdover.agent_server.wire import Body, respond
from holdover.errors import InvalidInput, NotFound
from holdover.input_checks import check_given
from holdover.ledger.agent_server import runs, threads
from holdover.ledger.agent_server.records import Run, RunStatus
from holdover.ledger.sql.transaction import Transaction

router = APIRouter(tags=["runs"])

_RUN = "/threads/{thread_id:name}/runs/{run_id:name}"
_MOST_AT_ONCE = 1000
_Action = Literal["interrupt", "rollback"]


class BatchedRun(RunBody):
    thread_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_snake_case(cls, given: Any) -> Any:
        """Convert the keys, which the JavaScript SDK sends as its caller wrote them."""
        return {to_snake(k): v for k, v in given.items()} if isinstance(given, dict) else given


class Cancelling(Body):
    thread_id: str | None = None
    run_ids: Annotated[list[str], Field(max_length=_MOST_AT_ONCE)] | None = None
    status: Literal["pending", "running", "all"] | None = None


@router.post("/threads/{thread_id:name}/runs")
async def create_run(
    thread_id: str, body: RunBody, server: TheServer, access: TheAccess
) -> Response:
    return await _create(server, access, thread_id, body)


@router.post("/runs")
async def create_stateless_run(body: RunBody, server: TheServer, access: TheAccess) -> Response:
    return await _create(server, access, None, body)


@router.post("/runs/batch")
async def create_runs(
    bodies: Annotated[list[BatchedRun], Field(max_length=_MOST_AT_ONCE)],
    server: TheServer,
    access: TheAccess,
) -> Response:
    """Create all the runs, or none."""
    started = await run_requests.start_all(server, access, [(b.thread_id, b) for b in bodies])
    return respond([as_json(run, body.input) for run, body in zip(started, bodies, strict=True)])


@router.post("/threads/{thread_id:name}/runs/wait")
async def wait(
    thread_id: str, body: RunBody, server: TheServer, access: TheAccess, guard: TheStreamGuard
) -> Response:
    return await _wait(server, access, guard, thread_id, body)


@router.post("/runs/wait")
async def wait_stateless(
    body: RunBody, server: TheServer, access: TheAccess, guard: TheStreamGuard
) -> Response:
    return await _wait(server, access, guard, None, body)


@router.get("/threads/{thread_id:name}/runs")
async def list_runs(
    thread_id: str,
    server: TheServer,
    access: TheAccess,
    limit: Annotated[int, Query(ge=1, le=_MOST_AT_ONCE)] = 10,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    status: RunStatus | None = None,
    select: Annotated[list[Selectable] | None, Query()] = None,
) -> Response:
    await reaching.check_readable(server, access, thread_id)
    asked = {"metadata": {}, "limit": limit, "offset": offset}
    thread = await reaching.thread(server, access, thread_id, "search", asked)
    found = await server.read(runs.of_thread, thread.thread, limit, offset, status)
    return respond([selected(run, select) for run in await as_seen(server, access, found)])


@router.get(_RUN)
async def get_run(thread_id: str, run_id: str, server: TheServer, access: TheAccess) -> Response:
    run = await reaching.run(server, access, thread_id, run_id, "read")
    return respond((await as_seen(server, access, [run]))[0])


@router.get(f"{_RUN}/join")
async def join(
    thread_id: str,
    run_id: str,
    server: TheServer,
    access: TheAccess,
    guard: TheStreamGuard,
    cancel_on_disconnect: bool = False,
) -> Response:
    run = await reaching.run_to_join(server, access, thread_id, run_id, cancel_on_disconnect)
    return joining.AtItsEnd(server, access, guard, run, cancels=cancel_on_disconnect)


@router.post(f"{_RUN}/cancel")
async def cancel_run(
    thread_id: str,
    run_id: str,
    server: TheServer,
    access: TheAccess,
    action: _Action = "interrupt",
    wait: bool = False,
    reason: str | None = None,
) -> Response:
    """Cancel a run. It has ended by the time of the response, so there is nothing to `wait` for."""
    check_given({"reason": reason})
    await reaching.run(server, access, thread_id, run_id, "update", action=action)
    how: dict[str, Any] = {"roll_back": action == "rollback", "reason": reason}
    if not await server.write(runs.cancel, run_id, access.user, access.by, **how):
        raise NotFound(f"Run {run_id} has ended, so there is nothing to cancel.")
    return Response(status_code=204 if wait else 202)


@router.post("/runs/cancel", status_code=204)
async def cancel_runs(
    body: Cancelling, server: TheServer, access: TheAccess, action: _Action = "interrupt"
) -> None:
    check_given({"thread's ID": body.thread_id})
    if body.run_ids is None and body.status is None:
        raise InvalidInput("Name the runs to cancel, by `status` or by `thread_id` and `run_ids`.")
    asked = {"thread_id": body.thread_id and as_uuid(body.thread_id), "action": action}
    scope = await access.authorize("threads", "update", asked | {"metadata": {}})

    def choose(tx: Transaction) -> list[Run]:
        thread = threads.get(tx, body.thread_id, scope).thread if body.thread_id else None
        return [
            run
            for run in runs.unfinished(tx, thread, scope)
            if body.status in (None, "all", run.status)
            and (body.run_ids is None or run.run_id in body.run_ids)
        ]

    if not (chosen := await server.read(choose)) and body.run_ids:
        raise NotFound("None of these runs is pending or running.")
    for run in chosen:
        roll_back = action == "rollback"
        await server.write(runs.cancel, run.run_id, access.user, access.by, roll_back=roll_back)


@router.delete(_RUN, status_code=204)
async def delete_run(thread_id: str, run_id: str, server: TheServer, access: TheAccess) -> None:
    await reaching.run(server, access, thread_id, run_id, "delete")
    await server.write(runs.delete, run_id, access.user, access.by)


async def _create(server: Server, access: Access, thread_id: str | None, body: RunBody) -> Response:
    run = await run_requests.start(server, access, thread_id, body, streams=True)
    return respond(as_json(run, body.input), {"Content-Location": joining.path_of(run)})


async def _wait(
    server: Server, access: Access, guard: StreamGuard, thread_id: str | None, body: RunBody
) -> Response:
    await reaching.check_readable(server, access, thread_id)
    run = await run_requests.start(server, access, thread_id, body, streams=False)
    cancels = body.on_disconnect == "cancel"
    return joining.AtItsEnd(server, access, guard, run, cancels=cancels)
