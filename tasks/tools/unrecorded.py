"""A local tool at a place that cannot be found again. It runs as part of the code around it."""

import asyncio
import functools
from typing import Any

from langgraph.errors import GraphInterrupt

from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.positions import current_attempt, leave_graph, refuse_unstable
from holdover.tasks.attempt.services import Services
from holdover.tasks.concurrency.loops import Started
from holdover.tasks.endings.kinds import Halted
from holdover.tasks.endings.results import plain
from holdover.tasks.internals.langchain import Invocation
from holdover.tasks.tools import hooks
from holdover.tasks.tools.decorator import DeclaredTool
from holdover.tasks.tools.entry import start_apart
from holdover.tasks.tools.policies import target_of
from holdover.telemetry.log import log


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
        if attempt and (attempt.stopped.is_set() or not attempt.holds_lease()):
            raise GraphInterrupt
        _warn(tool.name)

    def run(self) -> Any:
        if (asking := self._authorize(blocks=True)) and not asking.result():
            raise GraphInterrupt
        return self._invocation.run()

    async def arun(self) -> Any:
        if (asking := self._authorize(blocks=False)) and not await asyncio.wrap_future(asking):
            raise GraphInterrupt
        return await self._invocation.arun()

    def _authorize(self, *, blocks: bool) -> Started[bool] | None:
        attempt = self._attempt
        if attempt is None or attempt.services.config.authorize is None:
            return None
        return start_apart(attempt, self._is_allowed(attempt), None, blocks=blocks)

    async def _is_allowed(self, attempt: Attempt) -> bool:
        leave_graph()
        try:
            await hooks.authorize(attempt, self._targets[0], "", plain(self._invocation.arguments))
        except Halted as halted:
            attempt.halts.add("", halted.halt)
            attempt.halts.tell("")
            return False
        return True


@functools.lru_cache(1000)
def _warn(tool: str) -> None:
    log.warning(
        "a tool runs at a place that cannot be found again, so its calls there are not recorded, "
        "and are repeated with the code around them",
        tool=tool,
    )
