"""The way from a graph into a recorded call, from sync or async code on any thread."""

import asyncio
from dataclasses import replace
from typing import Any

from holdover.digest import digest
from holdover.ledger.calls.records import CallRecord
from holdover.ledger.sql.transaction import LeaseLost
from holdover.tasks.attempt.positions import Position, leave_graph
from holdover.tasks.attempt.running_tool import RunningTool
from holdover.tasks.calls import asks
from holdover.tasks.calls.target import Target
from holdover.tasks.concurrency.loops import Started
from holdover.tasks.endings.failures import halt_for
from holdover.tasks.endings.kinds import Fail, Halted, HandBack
from holdover.tasks.replay.halts import SIBLINGS_START_WITHIN_SECONDS
from holdover.tasks.replay.inheritance import described
from holdover.tasks.tools.callee import Callee
from holdover.tasks.tools.driver import Driver

REPLAY_PATIENCE_SECONDS = 10
_LOOK_AGAIN_SECONDS = 0.01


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
            position.place.task,
            position.filed_under,
            position.run,
            target.name,
            asked_for,
            position.inner_tasks,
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
        """Starts the call. The future gives its result, or None if the call has been halted."""
        services = self._position.attempt.services
        if self._position.owner and loop is services.loop:
            loop = services.loop_for_a_nodes_thread()
        return self._position.attempt.calls.start(self._run(callee, tool), loop, tool)

    async def _run(self, callee: Callee, tool: RunningTool | None) -> dict[str, Any] | None:
        leave_graph()
        position, attempt = self._position, self._position.attempt
        try:
            await self._await_earlier_try()
            record = attempt.places.records.get(self.call_id, self._fresh)
            is_new = self._awaits_replay and not record.delivered and not self._is_declined()
            caution = await self._await_replay() if is_new else ""
            driver = Driver(attempt, self._target, callee, record, self._asked_for, caution)
            result = await driver.result()
            if result is not None or not (tool and tool.is_halted):
                return result
        except Exception as error:
            if tool and tool.is_abandoned:
                return None
            what = f"The call of {self._target.name}"
            position.note_halt(
                HandBack() if isinstance(error, LeaseLost) else halt_for(error, what)
            )
        finally:
            if attempt.places.makers.get(self.call_id) is self:
                del attempt.places.makers[self.call_id]
        await asyncio.sleep(SIBLINGS_START_WITHIN_SECONDS)
        attempt.halts.tell(position.path)
        return None

    async def _await_earlier_try(self) -> None:
        """Waits while the node's earlier try, which gave up on this call, may yet send it."""
        places = self._position.attempt.places
        while places.makers.setdefault(self.call_id, self) is not self:
            rounds = places.records.get(self.call_id, self._fresh).rounds
            if rounds and rounds[-1].outcome is None:
                return  # The request has left, so the rules for an unknown outcome apply.
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    def _is_declined(self) -> bool:
        """Whether a person has declined the call. It then has no record, but is not new either."""
        answer = self._position.attempt.claim.answers.get(asks.approval_key(self._fresh))
        return answer is not None and answer.action != "accept"

    async def _await_replay(self) -> str:
        """Waits until the task has made its recorded calls again, as it must before a new one.

        Returns why the new call needs approval, or an empty text. Raises Halted.
        """
        attempt, new = self._position.attempt, self._fresh
        deadline = asyncio.get_running_loop().time() + REPLAY_PATIENCE_SECONDS
        while missing := self._calls_to_wait_for():
            if attempt.stopped.is_set():
                raise Halted(HandBack())
            if asyncio.get_running_loop().time() <= deadline:
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            elif required := [call for call in missing if not self._may_be_skipped(call)]:
                raise Halted(
                    Fail(
                        f"A node ran again and made a new call of {new.name} in place of its call "
                        f"of {required[0].name} ({required[0].call_id}), which may have had an "
                        "effect. The new call was not run. Compute arguments in an earlier node, "
                        "so that they are the same on every run."
                    )
                )
            else:
                lead = "Its node called this tool in an earlier run, so the call may be a repeat."
                return described(lead, [(attempt.lease.operation_id, call) for call in missing])
        return ""

    def _calls_to_wait_for(self) -> list[CallRecord]:
        attempt, new = self._position.attempt, self._fresh
        missing = attempt.places.not_replayed(new.place, self._position.run, attempt.paths.entered)
        is_allowed = new.safety.repeatable or asks.approval_key(new) in attempt.claim.answers
        return [
            call
            for call in missing
            if not self._may_be_skipped(call) or (call.name == new.name and not is_allowed)
        ]

    def _may_be_skipped(self, call: CallRecord) -> bool:
        """A graph with its own saver may continue from its own state, and not make a call again."""
        attempt = self._position.attempt
        is_of_server = attempt.tools is not None and call.name in attempt.tools.of_servers
        return call.place.task in attempt.places.tasks_with_own_saver and not is_of_server
