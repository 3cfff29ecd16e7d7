"""Runs a local tool that is called outside any node, and so has no place to be recorded under.

That happens in a graph's factory, in a hook, and on a thread that no running node owns.
"""

import asyncio
import functools
from typing import Any

from langgraph.errors import GraphInterrupt

from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.positions import current_attempt, leave_graph, refuse_unstable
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
        """Refuses a `@holdover.tool`, and a tool that needs approval. Both depend on a record."""
        self._invocation, tool = invocation, invocation.tool
        self._attempt = attempt = attempt or current_attempt.get()
        # Where the job is not known, the agent with the strictest policy decides.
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
        return attempt.calls.start(self._may_run(attempt), loop, None)

    async def _may_run(self, attempt: Attempt) -> bool:
        leave_graph()
        try:
            await hooks.authorize(attempt, self._targets[0], "", plain(self._invocation.arguments))
            self._ask_if_it_may_have_run(attempt)
            await _until_renewed(attempt)
        except Halted as halted:
            attempt.halts.add("", halted.halt)
            attempt.halts.tell("")
            return False
        return True

    def _ask_if_it_may_have_run(self, attempt: Attempt) -> None:
        """Raises Halted to ask a person, if the tool may have run before a restore or a fork."""
        target, restore = self._targets[0], attempt.restore
        if target.safety.repeatable:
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
        """Marks the job, so that its forks ask first. An unknown job may be any with this tool."""
        if all(target.safety.read_only for target in self._targets):
            return
        running = [self._attempt] if self._attempt else list(Attempt.running)
        having_it = [each for each in running if each.find_target(self._invocation.tool.name)]
        for attempt in having_it or running:
            attempt.note_unrecorded_call()


async def _until_renewed(attempt: Attempt) -> None:
    """Waits for a lapsed lease to be renewed, and raises Halted if it is not.

    Handing the job back at once would repeat the unrecorded calls that it has already made.
    """
    gives_up_at = steady_seconds() + attempt.services.config.lease_seconds
    while not attempt.may_send():
        if attempt.stopped.is_set() or steady_seconds() > gives_up_at:
            raise Halted(HandBack())
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)


def require_approval_of_fork(attempt: Attempt) -> None:
    """Raises Halted until a person accepts that the fork may repeat calls that have no record."""
    ask = asks.before_unrecorded_in_fork()
    if (answer := attempt.claim.answers.get(ask.key)) is None:
        raise Halted(Park([ask]))
    if answer.action != "accept":
        raise Halted(
            Fail("A person declined this fork, as it may repeat calls that have no record.")
        )


@functools.lru_cache(1000)
def _warn(tool: str) -> None:
    log.warning(
        "a tool runs at a place that cannot be found again, so its calls there are not recorded, "
        "and are repeated with the code around them",
        tool=tool,
    )
