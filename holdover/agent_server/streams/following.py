"""Follows a run, or a thread's runs, through the process's listener on the ledger."""

import time
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from holdover.agent_server import states
from holdover.agent_server.access import Access
from holdover.agent_server.server import Server, through_outages
from holdover.agent_server.streams.endings import Ending, ending_of
from holdover.agent_server.streams.parts import Part, Parts
from holdover.agent_server.visibility import View
from holdover.errors import NotFound
from holdover.ledger.agent_server import following, runs, threads
from holdover.ledger.agent_server.records import Run, Thread
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.streams.batches import KEPT_SECONDS
from holdover.ledger.streams.listener import Listener, listener_on
from holdover.ledger.streams.news import Batch, Place
from holdover.records import Status
from holdover.stream_parts import Cursor


class Item(NamedTuple):
    # The event of the operation's history that it is or follows, and its number among the parts.
    position: tuple[int, int]
    what: Part | Ending


async def items_of(server: Server, access: Access, run: Run) -> AsyncIterator[list[Item]]:
    """Yield a run's items, always from its start, as states are stored as changes.

    Besides the stored parts, there is one of the type `attempt` wherever an attempt begins.
    """
    yield [Item((run.after_event, 0), {"type": "attempt", "number": 1})]
    confined = (
        await through_outages(partial(_view, server, access, run)) if access.is_confined else None
    )
    parts, listener = Parts(run.thread_id, confined), _listener(server)
    cursor, status = Cursor(run.after_event, run.after_token + 1), Status.RUNNING
    attempts, has_batches, has_state = 0, False, False
    while True:
        place = Place(run.operation_id, cursor, True, status is Status.RUNNING)
        items: list[Item] = []
        for found in await listener.next_page(place, time.monotonic()):
            if isinstance(found, Batch):
                has_batches = True
                cursor = Cursor(cursor.event, found.attempt, found.last_part)
                for number, part in parts.numbered(found):
                    items.append(Item((cursor.event, number), part))
                    if part["type"] in ("values", "omitted") and not part.get("namespace"):
                        has_state = part["type"] == "values"
                continue
            cursor = cursor._replace(event=found.number)
            status = Status(found.data.get("status", status))
            if found.data.get("status") == Status.RUNNING and (attempts := attempts + 1) > 1:
                items.append(Item((found.number, 0), {"type": "attempt", "number": attempts}))
            if status.settled:
                if not has_batches and _has_expired(run):
                    gap = {"type": "omitted", "reason": "expired"}
                    items.append(Item((found.number - 1, 1), gap))
                lacks_state = not has_state and "values" in run.stream_modes
                read = partial(ending_of, server, access, run, status, lacks_state=lacks_state)
                yield [*items, Item((found.number, 0), await through_outages(read))]
                return
        yield items


async def runs_on(
    server: Server, thread_id: str, scope: Scope, after: Run | None
) -> AsyncIterator[tuple[Thread, Run | None]]:
    """Yield each run in its turn, and None whenever there is none, until the thread is gone."""
    done = set[str]()

    def look(tx: Transaction) -> tuple[Thread, Run | None, datetime | None]:
        thread = threads.get(tx, thread_id, scope)
        name = following.next_run(tx, thread.thread, after, done)
        changed_at = following.changes(tx, [(thread_id, None)]).get(0)
        return thread, runs.find(tx, name) if name else None, changed_at

    while True:
        try:
            thread, run, changed_at = await through_outages(partial(server.read, look))
        except NotFound:
            return
        yield thread, run
        if run:
            done.add(run.run_id)
        else:
            await until_changed(server, thread_id, changed_at)


async def until_changed(server: Server, thread_id: str, seen: datetime | None) -> None:
    await _listener(server).next_news(following.changes, (thread_id, seen), time.monotonic())


async def _view(server: Server, access: Access, run: Run) -> View:
    thread = await server.read(threads.get, run.thread_id, Scope())
    thread = replace(thread, agent=run.metadata.get("graph_id", thread.agent))
    async with states.graph_of(server, thread) as graph:
        return await server.read(View.of, server.config, access, thread, graph)


def _has_expired(run: Run) -> bool:
    age = datetime.now(UTC) - run.updated_at
    return run.last_event is not None and age > timedelta(seconds=KEPT_SECONDS)


def _listener(server: Server) -> Listener:
    return listener_on(server.database.url, server.config)
