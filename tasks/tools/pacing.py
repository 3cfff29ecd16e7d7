"""Holds a request back for its server's sake: at `max_calls`, and during an outage."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator

from holdover.ledger.calls.records import Outcome, Response
from holdover.ledger.limits import lines, tickets
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.calls.rounds import Request, Send
from holdover.tasks.calls.target import Target
from holdover.tasks.concurrency.other_loops import until_blocked
from holdover.tasks.endings.kinds import BackOff, Halted, HandBack
from holdover.tasks.tools.callee import Callee

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 0.2


@contextlib.asynccontextmanager
async def turn(attempt: Attempt, target: Target) -> AsyncIterator[None]:
    """Waits until the server has room for one more call, and keeps that room. Raises Halted."""
    services, server = attempt.services, target.server
    if server is None or (limit := services.config.servers[server].max_calls) is None:
        yield
        return
    loop, line, ticket = asyncio.get_running_loop(), lines.of_server(server), secrets.token_hex(12)
    # The rest of this worker's calls wait here, where that costs the database nothing.
    room = services.room_for_calls.setdefault((loop, server), asyncio.Semaphore(limit))
    operation_id, writer = attempt.lease.operation_id, services.writer
    async with contextlib.AsyncExitStack() as kept:
        try:
            # A call on the spare loop may block the main one, and the calls that it waits for.
            async with until_blocked(lambda: services.loop):
                await kept.enter_async_context(room)
                kept.callback(writer.submit, tickets.give_up_for_call, operation_id, ticket)
                await writer.write(tickets.take_for_call, attempt.lease, line, ticket)
                await _until_admitted(attempt, ticket)
        except TimeoutError:
            raise Halted(BackOff(f"The server {server!r} is at its max_calls.")) from None
        yield


async def _until_admitted(attempt: Attempt, ticket: str) -> None:
    read, pause = attempt.services.database.read, _SHORTEST_PAUSE_SECONDS
    while not (admitted := await asyncio.to_thread(read, tickets.is_admitted, ticket)):
        if admitted is None or attempt.stopped.is_set():
            raise Halted(HandBack())
        await asyncio.sleep(pause)
        pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)


@contextlib.asynccontextmanager
async def connect(attempt: Attempt, target: Target, callee: Callee) -> AsyncIterator[Send]:
    """Connects as `callee.connect` does, or backs off if the tool is known to be down."""
    services, user = attempt.services, attempt.claim.user
    if target.server is None:
        async with callee.connect() as send:
            yield send
        return
    # One tool or one user's token may fail while the rest works.
    what = target.name, user if services.config.servers[target.server].is_per_user else None
    breaker, message = services.breaker, f"{target.name} is down or busy."

    async def send_and_note(request: Request) -> Response:
        response = await send(request)
        wait = response.body.get("retry_after_seconds", 0)
        if response.outcome not in (Outcome.UNKNOWN, Outcome.NOT_RUN):
            breaker.answered(what)
        elif attempt.may_send() and wait is not None:
            breaker.failed(what, attempt.claim, message, wait)
        return response

    with breaker.trying(what, attempt.claim, message):
        async with callee.connect() as send:
            yield send_and_note
