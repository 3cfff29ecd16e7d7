"""The way from a graph into a recorded call, from sync or async code on any thread."""

import asyncio
from dataclasses import replace
from typing import Any

from holdover.digest import digest
from holdover.ledger.calls.records import CallRecord
from holdover.ledger.sql.transaction import LeaseLost
from holdover.tasks.attempt.positions import Position, leave_graph
from holdover.tasks.attempt.running_tool import RunningTool
from holdover.tasks.calls.target import Target
from holdover.tasks.concurrency.loops import Started
from holdover.tasks.endings.failures import halt_for
from holdover.tasks.endings.kinds import Fail, Halted, HandBack
from holdover.tasks.replay.halts import SIBLINGS_START_WITHIN_SECONDS
from holdover.tasks.tools.callee import Callee
from holdover.tasks.tools.driver import Driver

REPLAY_PATIENCE_SECONDS = 10


class Entry:
    """One call at its place. Its ID comes from `asked_for`, and `arguments` are what is shown."""

    def __init__(
        self,
        position: Position,
        target: Target,
        arguments: dict[str, Any],
        asked_for: dict[str, Any],
        *,
        awaits_replay: bool = True,
    ) -> None:
        position.go_ahead(only_reads=target.safety.read_only and not target.policy.needs_approval)
        self._position = position
        self._target = target
        self._asked_for = asked_for
        self._awaits_replay = awaits_replay and not target.safety.read_only
        self.call_id = position.attempt.places.identify(
            position.place.task, position.scope, position.run, target.name, asked_for
        )
        self._fresh = CallRecord(
            self.call_id,
            replace(position.place, asked_for=digest(asked_for)),
            target.name,
            arguments,
            target.safety,
        )

    def start(
        self, callee: Callee, loop: asyncio.AbstractEventLoop, tool: RunningTool | None = None
    ) -> Started[dict[str, Any] | None]:
        """It gives the call's result, or None if there is none for now."""
        return self._position.attempt.calls.start(self._run(callee, tool), loop, tool)

    async def _run(self, callee: Callee, tool: RunningTool | None) -> dict[str, Any] | None:
        leave_graph()
        position, attempt = self._position, self._position.attempt
        try:
            record = attempt.places.records.get(self.call_id, self._fresh)
            if self._awaits_replay and not record.delivered:
                await self._await_replay()
            result = await Driver(attempt, self._target, callee, record, self._asked_for).result()
            if result is not None or not (tool and tool.is_halted):
                return result
        except Exception as error:
            if tool and tool.is_abandoned:
                return None
            what = f"The call of {self._target.name}"
            position.note_halt(
                HandBack() if isinstance(error, LeaseLost) else halt_for(error, what)
            )
        await asyncio.sleep(SIBLINGS_START_WITHIN_SECONDS)
        attempt.halts.tell(position.path)
        return None

    async def _await_replay(self) -> None:
        """A task may make a new call only once it has made its recorded ones again."""
        attempt, run, new = self._position.attempt, self._position.run, self._fresh
        deadline = asyncio.get_running_loop().time() + REPLAY_PATIENCE_SECONDS
        while missing := attempt.places.not_replayed(new.place, run, attempt.paths.entered):
            if attempt.stopped.is_set():
                raise Halted(HandBack())
            if asyncio.get_running_loop().time() > deadline:
                raise Halted(
                    Fail(
                        f"A node ran again and made a new call of {new.name} in place of its call "
                        f"of {missing[0].name} ({missing[0].call_id}), which may have had an "
                        "effect. The new call was not run. Compute arguments in an earlier node, "
                        "so that they are the same on every run."
                    )
                )
            await asyncio.sleep(0.01)
