"""Waits for a run to end, and gives what came of it."""

import asyncio
import json
import time
from typing import Any
from urllib.parse import quote

from fastapi import Response
from starlette.types import Receive, Send
from starlette.types import Scope as ASGIScope

from holdover.agent_server import states
from holdover.agent_server.access import Access
from holdover.agent_server.run_errors import error_of
from holdover.agent_server.server import Server, through_outages
from holdover.agent_server.stream_guard import StreamGuard
from holdover.agent_server.wire import readable
from holdover.ledger.agent_server import runs, threads
from holdover.ledger.agent_server.records import Run, Thread
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Status

# A proxy drops a connection that is silent for long. JSON may begin with blank lines.
_HEARTBEAT_SECONDS = 5


def path_of(run: Run) -> str:
    return f"/threads/{quote(run.thread_id, safe='')}/runs/{quote(run.run_id, safe='')}"


class AtItsEnd(Response):
    """A response whose body is sent when the run ends.

    The headers go at once, so that a client whose connection breaks knows where to rejoin.
    """

    def __init__(
        self, server: Server, access: Access, guard: StreamGuard, run: Run, *, cancels: bool
    ) -> None:
        """With `cancels`, a client that leaves cancels the run. A server that stops does not."""
        headers = {"Content-Location": path_of(run), "Location": f"{path_of(run)}/join"}
        self.status_code, self.background, self.media_type = 200, None, "application/json"
        self.init_headers(headers)
        self._server, self._access, self._guard = server, access, guard
        self._run, self._cancels = run, cancels

    async def __call__(self, scope: ASGIScope, receive: Receive, send: Send) -> None:
        server, access, run = self._server, self._access, self._run
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        outcome = asyncio.create_task(self._guard.while_valid(_outcome(server, access, run)))
        left = asyncio.create_task(_until_disconnected(receive))
        try:
            while not (outcome.done() or left.done()):
                ended, _ = await asyncio.wait(
                    [outcome, left], timeout=_HEARTBEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if not ended:
                    await send({"type": "http.response.body", "body": b"\n", "more_body": True})
            if outcome.done():
                await send({"type": "http.response.body", "body": outcome.result() or b""})
            elif self._cancels:
                await server.write(runs.cancel, run.run_id, access.user, access.by)
        finally:
            outcome.cancel()
            left.cancel()


async def _until_disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _until_ended(server: Server, run: Run) -> None:
    follower, seen, began = server.site.backend.follower, run.after_event, time.monotonic()
    has_ended = run.last_event is not None
    while not has_ended:
        told = await follower.events_after(run.operation_id, seen, began)
        seen = told[-1].number
        has_ended = any(Status(each.data.get("status", Status.RUNNING)).settled for each in told)


async def _outcome(server: Server, access: Access, run: Run) -> bytes:
    await _until_ended(server, run)
    result = await through_outages(lambda: result_of(server, access, run.run_id))
    return readable(json.dumps(result)).encode()


async def result_of(server: Server, access: Access, run_id: str) -> Any:
    found = await server.read(_ending, run_id)
    if isinstance(found, dict):
        return {"__error__": found}
    thread, checkpoint_id, is_parked = found
    async with states.states_of(server, access, thread) as reading:

        def read() -> Any:
            values = reading.output(None if is_parked else checkpoint_id)
            if not (asked := reading.interrupts() if is_parked else None):
                return values
            return (values if isinstance(values, dict) else {}) | {"__interrupt__": asked}

        return await asyncio.to_thread(read)


def _ending(tx: Transaction, run_id: str) -> dict[str, str] | tuple[Thread, str | None, bool]:
    """Return a run's error, or else where its last state is.

    The thread's next run may have started.
    """
    if (run := runs.find(tx, run_id)) is None:
        return {"error": "NotFound", "message": "The run's thread has been deleted."}
    if run.status in ("error", "timeout"):
        return error_of(tx, run)
    return threads.get(tx, run.thread_id, Scope()), *runs.end_state_of(tx, run)
