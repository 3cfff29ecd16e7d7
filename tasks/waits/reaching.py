"""Records a wait and parks the job on it, for sync or async code on any thread."""

import asyncio
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar, cast

from langchain_core.runnables import ensure_config
from langgraph.errors import GraphInterrupt

from holdover.digest import digest
from holdover.errors import HoldoverError, InvalidInput
from holdover.ledger import families
from holdover.ledger.execution import waits
from holdover.ledger.execution.waits import Ended
from holdover.ledger.sql.transaction import LeaseLost
from holdover.ledger.waits.awaited import Awaited
from holdover.records import WaitKind
from holdover.tasks.attempt.positions import Position, current_attempt, position_in, refuse_unstable
from holdover.tasks.attempt.services import Services
from holdover.tasks.concurrency.loops import Started
from holdover.tasks.endings.failures import halt_for
from holdover.tasks.endings.kinds import HandBack, Park
from holdover.tasks.replay.halts import SIBLINGS_START_WITHIN_SECONDS

T = TypeVar("T")

_OWNER_TURNS_UP_WITHIN_SECONDS = 0.25


@dataclass(frozen=True)
class Work:
    """Work for an event loop. `begin` is told whether the caller will block, and picks the loop."""

    begin: Callable[[bool], Started[Any]]
    on_cancel: Callable[[], None] = lambda: None


# A generator that yields work and is sent each result, so that `run` and `arun` can share it.
Steps = Generator[Work, Any, T]


def run(steps: Steps[T]) -> T:
    try:
        work = next(steps)
        while True:
            work = steps.send(cast("Future[Any]", work.begin(True)).result())
    except StopIteration as end:
        return cast("T", end.value)


async def arun(steps: Steps[T]) -> T:
    try:
        work = next(steps)
        while True:
            try:
                result = await asyncio.shield(asyncio.wrap_future(work.begin(False)))
            except asyncio.CancelledError:
                work.on_cancel()
                raise
            work = steps.send(result)
    except StopIteration as end:
        return cast("T", end.value)


def here(what: str) -> Position:
    if not Services.open and current_attempt.get() is None:
        raise HoldoverError(f"{what} works only in a job. Test the graph with `run_agent`.")
    return position_in(ensure_config()) or refuse_unstable(what)


def reach(
    position: Position,
    kind: WaitKind,
    *,
    name: str | None = None,
    end: datetime | timedelta | None = None,
    children: Sequence[str] = (),
) -> Steps[Any]:
    position.go_ahead()
    attempt, is_given_up = position.attempt, threading.Event()
    place = f"{kind}/{digest(position.place.task, position.scope, name, list(children))}"
    wait = Awaited(place, kind, name, None, children)

    def begin(blocks: bool) -> Started[Any]:
        loop = attempt.services.spare_loop if blocks else attempt.services.loop
        return attempt.calls.start(_reach(position, wait, end, is_given_up), loop, None)

    def on_cancel() -> None:
        """Gives up a wait that lost a race. A cancel that follows a halt gives up nothing."""
        if not attempt.halts.has_told(position.path):
            is_given_up.set()

    outcome = yield Work(begin, on_cancel)
    if isinstance(outcome, InvalidInput):
        raise outcome
    if outcome is None:
        raise GraphInterrupt  # LangGraph lets the other tasks of the step finish.
    return outcome.value


async def _reach(
    position: Position,
    wait: Awaited,
    end: datetime | timedelta | None,
    is_given_up: threading.Event,
) -> Ended | InvalidInput | None:
    """Returns None if the job must halt. `wait.key` comes in as the place, without its number."""
    attempt, write = position.attempt, position.attempt.services.writer.write
    try:
        keys, outcomes = await attempt.earlier_waits()
        take = partial(keys.take, wait.key, position.run, digest(str(end)))
        if (key := take()) is None:
            await asyncio.sleep(_OWNER_TURNS_UP_WITHIN_SECONDS)
        wait = replace(wait, key=key or str(take(has_waited=True)))
        if ended := outcomes.get(wait.key):
            return ended
        if wait.children:
            current = await write(families.follow, attempt.lease, wait.children)
            if None in current:
                stranger = wait.children[current.index(None)]
                return InvalidInput(
                    f"{stranger!r} is not a child of this job, so it cannot be joined."
                )
            wait = replace(wait, children=[str(each) for each in current])
        found = await write(
            waits.reach, attempt.lease, wait, end, str(position.place.checkpoint_id)
        )
        if isinstance(found, Ended):
            attempt.services.fault_points.wait_ended()
            return found
        await asyncio.sleep(SIBLINGS_START_WITHIN_SECONDS)  # A parallel wait may win a race.
        if is_given_up.is_set():
            return None
        position.note_halt(Park([], [found]))
        attempt.services.fault_points.must_wait(attempt.halts.reasons)
    except Exception as error:
        position.note_halt(
            HandBack() if isinstance(error, LeaseLost) else halt_for(error, "A wait")
        )
    await asyncio.sleep(SIBLINGS_START_WITHIN_SECONDS)
    attempt.halts.tell(position.path)
    return None
