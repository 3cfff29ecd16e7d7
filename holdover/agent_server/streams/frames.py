"""The server-sent events of a run or of a thread, each with an ID to resume from."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from holdover.agent_server import states
from holdover.agent_server.access import Access
from holdover.agent_server.server import Server
from holdover.agent_server.streams.endings import Ending
from holdover.agent_server.streams.events import Event, Events
from holdover.agent_server.streams.following import items_of, runs_on
from holdover.agent_server.streams.sending import frame
from holdover.errors import InvalidInput, shortened
from holdover.ledger.agent_server import following
from holdover.ledger.agent_server.records import Run, Thread
from holdover.ledger.agent_server.scopes import Scope

FROM_THE_START = ("-1", "-", "0", "0-0")
_POSITION = re.compile(r"([0-9]{1,9})-([0-9]{1,9})-([0-9]{1,9})")
_LAST = 10**9 - 1


class Position(NamedTuple):
    """An item's position, and which of the events that are made of that item."""

    event: int = -1
    part: int = 0
    number: int = 0

    def __str__(self) -> str:
        return f"{self.event}-{self.part}-{self.number}"

    @classmethod
    def parse(cls, text: str | None) -> "Position":
        if not text or text in FROM_THE_START:
            return cls()
        if not (found := _POSITION.fullmatch(text)):
            raise InvalidInput(
                f"Last-Event-ID {shortened(text)!r} is not the ID of an event. -1 replays all."
            )
        return cls(*map(int, found.groups()))


async def of_run(
    server: Server, access: Access, run: Run, after: Position, only: Collection[str]
) -> AsyncIterator[str]:
    """Yield a run's frames. `only` narrows the run's own modes, unless it is empty."""
    async for position, event in _events(server, access, run, after):
        if event is None:
            yield ""
        elif not only or _is_among(event[0], only):
            yield frame(*event, position)


async def of_thread(
    server: Server,
    access: Access,
    scope: Scope,
    thread_id: str,
    modes: Collection[str],
    last: Run | None,
    after: Position | None,
    edit: int | None,
) -> AsyncIterator[str]:
    """Yield the frames of a thread's runs.

    If `after` is a position in the run `last`, they begin with the rest of that run, and otherwise
    with the next.
    """

    async def frames_of(run: Run, after: Position) -> AsyncIterator[str]:
        async for position, event in _events(server, access, run, after, in_thread=True):
            if event is None:
                yield ""
            elif "run_modes" in modes or ("lifecycle" in modes and event[0] == "metadata"):
                yield frame(*event, f"{run.run_id}/{position}")

    if last and after:
        async for text in frames_of(last, after):
            yield text
    async for thread, run in runs_on(server, thread_id, scope, last):
        if "state_update" in modes:
            edit, earlier = await server.read(following.last_edit, thread.thread), edit
            if edit != earlier:
                yield frame("state_update", await _state_update(server, access, thread))
                yield ""
        if run and ("run_modes" in modes or "lifecycle" in modes):
            async for text in frames_of(run, Position()):
                yield text


async def _events(
    server: Server, access: Access, run: Run, after: Position, *, in_thread: bool = False
) -> AsyncIterator[tuple[Position, Event | None]]:
    """Yield a run's events after a position, and None before each wait for more."""
    events = Events(run, run.stream_modes)
    async for items in items_of(server, access, run):
        for at, what in items:
            made = {Position(*at, number): each for number, each in enumerate(events.of(what))}
            if isinstance(what, Ending) and in_thread:
                done = {"status": "run_done", "run_id": run.run_id}
                made[Position(*at, _LAST)] = "metadata", json.dumps(done)
            elif isinstance(what, Ending) and not what.error:
                made[Position(*at, _LAST)] = "end", "null"
            for position, event in made.items():
                if position > after:
                    yield position, event
        yield after, None


def _is_among(name: str, modes: Collection[str]) -> bool:
    mode = re.split(r"[|/]", name)[0]
    is_tuple = mode == "messages" and "messages-tuple" in modes
    return mode in modes or is_tuple or mode in ("error", "end", "gap")


async def _state_update(server: Server, access: Access, thread: Thread) -> str:
    async with states.states_of(server, access, thread) as reading:
        state = await asyncio.to_thread(reading.state, "", None, subgraphs=False)
    return json.dumps({"state": state, "thread_id": thread.thread_id})
