"""`holdover.aio.sleep`, `wait_for`, `start` and `join`, for async nodes and tools."""

from collections.abc import Iterable
from typing import Any

from holdover.moments import Moment
from holdover.records import Child, Operation
from holdover.tasks.waits import steps
from holdover.tasks.waits.reaching import arun


async def sleep(span: Moment | float) -> None:
    """As `holdover.sleep`."""
    await arun(steps.sleep(span))


async def wait_for(name: str, timeout: Moment | float | None = None) -> Any:
    """As `holdover.wait_for`."""
    return await arun(steps.wait_for(name, timeout))


async def start(
    agent: str,
    prompt: str | None = None,
    *,
    input: dict[str, Any] | None = None,
    context: dict[str, Any] | None = None,
) -> Child:
    """As `holdover.start`."""
    return await arun(steps.start(agent, prompt, input, context))


async def join(children: Iterable[Child | str]) -> list[Operation]:
    """As `holdover.join`."""
    return await arun(steps.join(children))
