"""A local tool at a place that cannot be found again. It runs as part of the code around it."""

import asyncio
import functools
from typing import Any

from langgraph.errors import GraphInterrupt

from holdover.ledger.execution import calls
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.positions import current_attempt, leave_graph, refuse_unstable
from holdover.tasks.attempt.running_tool import RunningTool, running_tool
from holdover.tasks.attempt.services import Services
from holdover.tasks.calls import asks
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.tasks.concurrency.loops import Started
from holdover.tasks.endings.kinds import Fail, Halted, HandBack, Park
from holdover.tasks.endings.results import plain
from holdover.tasks.internals.langchain import Invocation
from holdover.tasks.tools import hooks
from holdover.tasks.tools.decorator import DeclaredTool
from holdover.tasks.tools.policies import target_of
from holdover.telemetry.log import log

_LOOK_AGAIN_SECONDS = 0.05


class UnrecordedCall:
    def __init__(self, invocation: Invocation, attempt: Attempt | None) -> None:
        """Raises if the tool must not run so."""
        self._invocation, tool = invocation, invocation.tool
        self._attempt = attempt = attempt or current_attempt.get()
        # On a bare thread the job is not known, so the strictest agent decides.
        agents = (
            [(attempt.claim.agent, attempt.settings)]
            if attempt
            else [each for worker in list(Services.open) for each in worker.config.agents.items()]
        )
        self._targets = [target_of(tool, name, settings) for name, settings in agents]
        if isinstance(tool, DeclaredTool) or any(t.policy.needs_approval for t in self._targets):
            refuse_unstable(tool.name)
        if attempt and attempt.stopped.is_set():
            raise GraphInterrupt
        _warn(tool.name)

    def run(self) -> Any:
        if (attempt := self._attempt) and not self._begin(attempt, blocks=True).result():
            raise GraphInterrupt
        self._note_for_forks()
        return self._invocation.run()

    async def arun(self) -> Any:
        attempt = self._attempt
        if attempt and not await asyncio.wrap_future(self._begin(attempt, blocks=False)):
            raise GraphInterrupt
        self._note_for_forks()
        return await self._invocation.arun()

    def _begin(self, attempt: Attempt, *, blocks: bool) -> Started[bool]:
        loop = hooks.loop_for(attempt, self._targets[0]) if blocks else attempt.services.loop
        return attempt.calls.start(self._may_run(attempt, running_tool.get()), loop, None)

    async def _may_run(self, attempt: Attempt, around: RunningTool | None) -> bool:
        leave_graph()
        target = self._targets[0]
        try:
            await hooks.authorize(attempt, target, "", plain(self._invocation.arguments))
            self._ask_if_it_may_have_run(attempt, around)
            await _until_renewed(attempt)
        except Halted as halted:
            attempt.halts.add("", halted.halt)
            attempt.halts.tell("")
            return False
        # A tool that runs a sub-agent is safe only while each effect in it is a call of its own.
        for tool in around.outwards() if around and not target.safety.repeatable else ():
            if tool.is_presumed_safe:
                await attempt.services.writer.write(calls.mark_unsafe, attempt.lease, tool.call_id)
                tool.has_unrecorded_effect = True
        return True

    def _ask_if_it_may_have_run(self, attempt: Attempt, around: RunningTool | None) -> None:
        """Raises Halted. A tool around it that may have effects has been asked about already."""
        target, restore = self._targets[0], attempt.restore
        if target.safety.repeatable or _is_covered(around):
            return
        if attempt.inheritance.abandoned.is_from_first_release:
            require_approval_of_fork(attempt)
        if restore is None:
            return
        shown = attempt.services.config.environment.redact_within(plain(self._invocation.arguments))
        ask = asks.before_unrecorded(target, shown, restore.restore_id)
        if (answer := attempt.claim.answers.get(ask.key)) is None:
            raise Halted(Park([ask]))
        if answer.action != "retry":
            message = f"{target.name} may have run before a restore, and a person chose to fail"
            raise Halted(Fail(f"{message} the job. `holdover retry` asks again."))

    def _note_for_forks(self) -> None:
        """On a bare thread, any job that has the tool may be the one."""
        if all(target.safety.read_only for target in self._targets) or _is_covered(
            running_tool.get()
        ):
            return
        running = [self._attempt] if self._attempt else list(Attempt.running)
        having_it = [each for each in running if each.find_target(self._invocation.tool.name)]
        for attempt in having_it or running:
            attempt.note_unrecorded_call()


async def _until_renewed(attempt: Attempt) -> None:
    """Raises Halted. Handing the job back at once would repeat the node's unrecorded calls."""
    gives_up_at = steady_seconds() + attempt.services.config.lease_seconds
    while not attempt.may_send():
        if attempt.stopped.is_set() or steady_seconds() > gives_up_at:
            raise Halted(HandBack())
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)


def require_approval_of_fork(attempt: Attempt) -> None:
    """For a fork that may repeat calls of which there is no record. Raises Halted."""
    ask = asks.before_unrecorded_in_fork()
    if (answer := attempt.claim.answers.get(ask.key)) is None:
        raise Halted(Park([ask]))
    if answer.action != "accept":
        raise Halted(
            Fail("A person declined this fork, as it may repeat calls that have no record.")
        )


def _is_covered(around: RunningTool | None) -> bool:
    """Whether a recorded call of a tool that may have effects stands for this one."""
    return around is not None and not all(tool.is_presumed_safe for tool in around.outwards())


@functools.lru_cache(1000)
def _warn(tool: str) -> None:
    log.warning(
        "a tool runs at a place that cannot be found again, so its calls there are not recorded, "
        "and are repeated with the code around them",
        tool=tool,
    )
