"""The way from a graph into a recorded call, from sync or async code on any thread."""

import asyncio
from collections.abc import Hashable
from concurrent.futures import Future
from typing import Any

from langchain_core.runnables import ensure_config
from langgraph.errors import GraphInterrupt

from holdover.ledger.call_records import CallRecord, Place
from holdover.ledger.transaction import LeaseLost
from holdover.tasks.calls.driver import Driver
from holdover.tasks.calls.target import Target
from holdover.tasks.checkpoints.attempt_saver import SAVER_KEY, AttemptSaver
from holdover.tasks.endings import Fail, Halted, HandBack
from holdover.tasks.failures import halt_for
from holdover.tasks.loops import running_loop
from holdover.tasks.results import plain

# Calls that a task starts together arrive within moments of each other, but in any order.
_SIBLINGS_START_WITHIN_SECONDS = 0.05
REPLAY_PATIENCE_SECONDS = 10


def call(target: Target, arguments: dict[str, Any]) -> dict[str, Any]:
    return _unless_halted(_start(target, arguments, blocks=True).result())


async def acall(target: Target, arguments: dict[str, Any]) -> dict[str, Any]:
    started = asyncio.wrap_future(_start(target, arguments, blocks=False))
    return _unless_halted(await asyncio.shield(started))


def _unless_halted(result: dict[str, Any] | None) -> dict[str, Any]:
    if result is None:
        raise GraphInterrupt  # LangGraph lets the other tasks of the step finish.
    return result


def _start(
    target: Target, arguments: dict[str, Any], *, blocks: bool
) -> Future[dict[str, Any] | None]:
    config = ensure_config()
    where = config["configurable"]
    saver = where.get(SAVER_KEY)
    if not isinstance(saver, AttemptSaver):
        raise Halted(
            Fail(
                f"{target.name} was called from a place that Holdover cannot find again after a "
                "crash, so it was not run. Call it from a node of the agent's graph or of a "
                "subgraph, and give that no checkpointer or thread_id of its own."
            )
        )
    attempt, task = saver.attempt, where["checkpoint_ns"]
    if attempt.stopped.is_set() or attempt.halts.has_told(task):
        raise GraphInterrupt
    arguments = plain(arguments)
    arguments.pop(target.policy.idempotency_argument, None)
    place = Place(task, config["metadata"].get("lc_tool_call_id"), saver.checkpoint_id)
    execution = where["__pregel_runtime"].execution_info
    run = (execution.node_first_attempt_time, execution.node_attempt)
    call_id = saver.places.identify(place, run, target.name, arguments)
    fresh = CallRecord(call_id, place, target.name, arguments, target.safety)
    services = attempt.services
    loop = services.spare_loop if blocks and running_loop() is services.loop else services.loop
    return attempt.start_call(_run(saver, target, fresh, run), loop)


async def _run(
    saver: AttemptSaver, target: Target, fresh: CallRecord, run: Hashable
) -> dict[str, Any] | None:
    attempt, places, task = saver.attempt, saver.places, fresh.place.task
    try:
        record = places.records.get(fresh.call_id, fresh)
        if not record.delivered:
            await _await_replay(saver, fresh, run)
        return await Driver(attempt, places, target, record).result()
    except LeaseLost:
        attempt.halts.add(task, HandBack())
    except Exception as error:
        attempt.halts.add(task, halt_for(error, f"The call of {target.name}"))
    await asyncio.sleep(_SIBLINGS_START_WITHIN_SECONDS)
    attempt.halts.tell(task)
    return None


async def _await_replay(saver: AttemptSaver, new: CallRecord, run: Hashable) -> None:
    """A task may make a new call only once it has made its recorded ones again."""
    deadline = asyncio.get_running_loop().time() + REPLAY_PATIENCE_SECONDS
    while missing := saver.places.not_replayed(new.place.task, run):
        if saver.attempt.stopped.is_set():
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
