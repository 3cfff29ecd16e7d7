"""The way from a graph into a recorded call, from sync or async code on any thread."""

import asyncio
from typing import Any

from langgraph.errors import GraphInterrupt

from holdover.ledger.calls.records import CallRecord
from holdover.ledger.sql.transaction import LeaseLost
from holdover.tasks.attempt.attempt import Started
from holdover.tasks.attempt.positions import Position, here
from holdover.tasks.concurrency.loops import running_loop
from holdover.tasks.endings.failures import halt_for
from holdover.tasks.endings.kinds import Fail, Halted, HandBack
from holdover.tasks.endings.results import plain
from holdover.tasks.replay.halts import SIBLINGS_START_WITHIN_SECONDS
from holdover.tasks.tools.callee import Callee
from holdover.tasks.tools.driver import Driver

REPLAY_PATIENCE_SECONDS = 10


def call(target: Callee, arguments: dict[str, Any]) -> dict[str, Any]:
    return _unless_halted(_start(target, arguments, blocks=True).result())


async def acall(target: Callee, arguments: dict[str, Any]) -> dict[str, Any]:
    started = asyncio.wrap_future(_start(target, arguments, blocks=False))
    return _unless_halted(await asyncio.shield(started))


def _unless_halted(result: dict[str, Any] | None) -> dict[str, Any]:
    if result is None:
        raise GraphInterrupt  # LangGraph lets the other tasks of the step finish.
    return result


def _start(
    target: Callee, arguments: dict[str, Any], *, blocks: bool
) -> Started[dict[str, Any] | None]:
    position = here(target.name)
    arguments = plain(arguments)
    arguments.pop(target.policy.idempotency_argument, None)
    call_id = position.attempt.places.identify(position.place, position.run, target.name, arguments)
    fresh = CallRecord(call_id, position.place, target.name, arguments, target.safety)
    services = position.attempt.services
    loop = services.spare_loop if blocks and running_loop() is services.loop else services.loop
    return position.attempt.start_call(_run(position, target, fresh), loop)


async def _run(position: Position, target: Callee, fresh: CallRecord) -> dict[str, Any] | None:
    attempt = position.attempt
    try:
        record = attempt.places.records.get(fresh.call_id, fresh)
        if not record.delivered:
            await _await_replay(position, fresh)
        return await Driver(attempt, target, record).result()
    except LeaseLost:
        attempt.halts.add(position.path, HandBack())
    except Exception as error:
        attempt.halts.add(position.path, halt_for(error, f"The call of {target.name}"))
    await asyncio.sleep(SIBLINGS_START_WITHIN_SECONDS)
    attempt.halts.tell(position.path)
    return None


async def _await_replay(position: Position, new: CallRecord) -> None:
    """A task may make a new call only once it has made its recorded ones again."""
    attempt = position.attempt
    deadline = asyncio.get_running_loop().time() + REPLAY_PATIENCE_SECONDS
    while missing := attempt.places.not_replayed(
        new.place.task, position.run, attempt.paths.entered
    ):
        if attempt.stopped.is_set():
            raise Halted(HandBack())
        if asyncio.get_running_loop().time() > deadline:
            raise Halted(
                Fail(
                    f"A node ran again and made a new call of {new.name} in place of its call "
                    f"of {missing[0].name} ({missing[0].call_id}), which may have had an effect. "
                    "The new call was not run. Compute arguments in an earlier node, so that "
                    "they are the same on every run."
                )
            )
        await asyncio.sleep(0.01)
