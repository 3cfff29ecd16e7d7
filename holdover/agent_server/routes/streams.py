"""Streams: of a new run, of a run that exists, and of a thread."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Header, Query, Response

from holdover.agent_server import joining, reaching, run_requests
from holdover.agent_server.access import Access, TheAccess
from holdover.agent_server.ids import as_uuid
from holdover.agent_server.run_requests import RunBody, StreamMode
from holdover.agent_server.server import Server, TheServer
from holdover.agent_server.stream_guard import StreamGuard, TheStreamGuard
from holdover.agent_server.streams import frames
from holdover.agent_server.streams.frames import FROM_THE_START, Position
from holdover.agent_server.streams.sending import EventStream
from holdover.errors import InvalidInput, shortened
from holdover.input_checks import check_given
from holdover.ledger.agent_server import following, runs, threads
from holdover.ledger.agent_server.records import Run
from holdover.ledger.sql.transaction import Transaction

router = APIRouter(tags=["streams"])

_ThreadMode = Literal["run_modes", "lifecycle", "state_update"]
_Modes = Annotated[list[str] | None, Query()]
_LastEventId = Annotated[str | None, Header()]


@router.post("/threads/{thread_id:name}/runs/stream")
async def stream_run(
    thread_id: str, body: RunBody, server: TheServer, access: TheAccess, guard: TheStreamGuard
) -> Response:
    await reaching.check_readable(server, access, thread_id)
    run = await run_requests.start(server, access, thread_id, body, streams=True)
    return _respond(server, access, guard, run, cancels=body.on_disconnect == "cancel")


@router.post("/runs/stream")
async def stream_stateless_run(
    body: RunBody, server: TheServer, access: TheAccess, guard: TheStreamGuard
) -> Response:
    run = await run_requests.start(server, access, None, body, streams=True)
    response = _respond(server, access, guard, run, cancels=body.on_disconnect == "cancel")
    response.headers["Content-Location"] = f"/runs/{run.run_id}"
    return response


@router.get("/threads/{thread_id:name}/runs/{run_id:name}/stream")
async def join_run(
    thread_id: str,
    run_id: str,
    server: TheServer,
    access: TheAccess,
    guard: TheStreamGuard,
    last_event_id: _LastEventId = None,
    stream_mode: _Modes = None,
    cancel_on_disconnect: bool = False,
) -> Response:
    """Stream a run. With no `Last-Event-ID` it replays all, as the run may have ended already."""
    after, only = Position.parse(last_event_id), _modes_in(stream_mode, get_args(StreamMode))
    run = await reaching.run_to_join(server, access, thread_id, run_id, cancel_on_disconnect)
    return _respond(server, access, guard, run, after, only, cancels=cancel_on_disconnect)


@router.get("/runs/{run_id:name}/stream")
async def join_stateless_run(
    run_id: str,
    server: TheServer,
    access: TheAccess,
    guard: TheStreamGuard,
    last_event_id: _LastEventId = None,
    stream_mode: _Modes = None,
    cancel_on_disconnect: bool = False,
) -> Response:
    check_given({"run's ID": run_id})
    run = await server.read(runs.find, run_id)
    # An unknown run is then refused as on any other thread.
    thread_id = run.thread_id if run else run_id
    return await join_run(
        thread_id, run_id, server, access, guard, last_event_id, stream_mode, cancel_on_disconnect
    )


@router.get("/threads/{thread_id:name}/stream")
async def join_thread(
    thread_id: str,
    server: TheServer,
    access: TheAccess,
    guard: TheStreamGuard,
    last_event_id: _LastEventId = None,
    stream_mode: _Modes = None,
    stream_modes: _Modes = None,
) -> Response:
    """The thread's runs, one after another, beginning with the one that is under way."""
    modes = _modes_in(stream_modes or stream_mode, get_args(_ThreadMode)) or ["run_modes"]
    check_given({"thread's ID": thread_id, "Last-Event-ID": last_event_id or None})
    run_id, _, position = (last_event_id or "").rpartition("/")
    if not run_id and position not in ("", *FROM_THE_START):
        raise InvalidInput(f"Last-Event-ID {shortened(position)!r} is not from a thread's stream.")
    after = Position.parse(position) if run_id else None
    scope = await access.authorize("threads", "read", {"thread_id": as_uuid(thread_id)})

    def start(tx: Transaction) -> tuple[Run | None, int | None]:
        thread = threads.get(tx, thread_id, scope).thread
        name = run_id if last_event_id else following.last_ended(tx, thread)
        last = runs.find(tx, name) if name else None
        if run_id and (last is None or last.thread_id != thread_id):
            raise InvalidInput("Last-Event-ID names no run of this thread. -1 replays all.")
        return last, following.last_edit(tx, thread) if "state_update" in modes else None

    last, edit = await server.read(start)
    again = f"/threads/{quote(thread_id, safe='')}/stream?stream_modes={','.join(modes)}"
    sent = frames.of_thread(server, access, scope, thread_id, modes, last, after, edit)
    return EventStream(sent, guard, {"Location": again})


def _respond(
    server: Server,
    access: Access,
    guard: StreamGuard,
    run: Run,
    after: Position | None = None,
    only: Sequence[str] = (),
    *,
    cancels: bool,
) -> Response:
    async def cancel(_: Any) -> None:
        await server.write(runs.cancel, run.run_id, access.user, access.by)

    # A client that reconnects sends no query of its own.
    query = {"stream_mode": only, "cancel_on_disconnect": ["true"] * cancels}
    path = joining.path_of(run)
    again = f"{path}/stream?{urlencode(query, doseq=True)}".removesuffix("?")
    sent = frames.of_run(server, access, run, after or Position(), only)
    headers = {"Content-Location": path, "Location": again}
    return EventStream(sent, guard, headers, cancel if cancels else None)


def _modes_in(given: list[str] | None, known: Sequence[str]) -> list[str]:
    """The SDKs repeat the parameter, or join the modes with commas, or send them as JSON."""
    modes = list(dict.fromkeys(re.findall(r'[^][,"\s]+', " ".join(given or ()))))
    if unknown := [mode for mode in modes if mode not in known]:
        raise InvalidInput(
            f"There is no stream_mode {shortened(unknown[0])!r}. There are: {', '.join(known)}."
        )
    return modes
