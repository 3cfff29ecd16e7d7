"""Makes a call of every LangChain tool that runs in a job, however it was made."""

import functools
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from holdover.tasks.attempt.positions import (
    attempt_in,
    call_position_in,
    is_in_graph,
    refuse_unstable,
)
from holdover.tasks.attempt.services import Services
from holdover.tasks.concurrency.thread_owners import current_owner
from holdover.tasks.internals.langchain import Invocation, intercept_tools
from holdover.tasks.tools.local import LocalCall
from holdover.tasks.tools.remote import ServerCall, ServerTool
from holdover.tasks.tools.unrecorded import UnrecordedCall


class _Call(Protocol):
    def run(self) -> Any: ...

    async def arun(self) -> Any: ...


@functools.cache
def install() -> None:
    intercept_tools(lambda: bool(Services.open), _call_of)


def _call_of(invocation: Invocation) -> _Call:
    config, tool = _config_of(invocation), invocation.tool
    position = call_position_in(config)
    if position is None and (owner := current_owner.get()) and owner.is_abandoned:
        raise GraphInterrupt  # The node makes this call when it runs again.
    if isinstance(tool, ServerTool):
        if position is None or position.has_own_saver:
            refuse_unstable(tool.name)
        return ServerCall(invocation, position, tool.target)
    if position is None:
        return UnrecordedCall(invocation, attempt_in(config))
    return LocalCall(invocation, position)


def _config_of(invocation: Invocation) -> RunnableConfig:
    """The tool's config, or its caller's if a `configurable` passed in replaced LangGraph's."""
    own, callers = invocation.inner_config, invocation.callers_config
    metadata = callers.get("metadata", {}) | own.get("metadata", {})
    where = own if is_in_graph(own) else callers
    return {"configurable": where.get("configurable", {}), "metadata": metadata}
