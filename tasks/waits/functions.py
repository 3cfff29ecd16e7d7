"""`holdover.sleep`, `wait_for`, `start` and `join`, and the same as coroutines."""

import functools
from collections.abc import Callable, Coroutine, Iterable
from datetime import datetime, timedelta
from typing import Any, ParamSpec, TypeVar

from pydantic import TypeAdapter

from holdover.errors import InvalidInput, NotFound, suggest
from holdover.input_checks import check_name, check_optional_context, graph_input
from holdover.messages import with_plain_messages
from holdover.moments import Moment, checked_moment
from holdover.records import Child, Operation
from holdover.tasks.waits.children import ChildStart
from holdover.tasks.waits.reaching import Steps, arun, here, reach, run

P = ParamSpec("P")
T = TypeVar("T")

_operations = functools.cache(lambda: TypeAdapter(list[Operation]))


def _sleep(span: Moment | float) -> Steps[None]:
    """Wait for a span, such as "3d" or 90 seconds, or until a time. The job holds no worker.

    The end is fixed when the job first gets here.
    """
    if (end := _end("span", span)) is None:
        raise InvalidInput('Give sleep a span, such as "3d", or a time.')
    yield from reach(here("sleep()"), "time", end=end)


def _wait_for(name: str, timeout: Moment | float | None = None) -> Steps[Any]:
    """The data of the next signal of this name, or None if none has come by the timeout."""
    check_name("signal's name", name)
    end = _end("timeout", timeout)
    return (yield from reach(here("wait_for()"), "signal", name=name, end=end))


def _start(
    agent: str,
    prompt: str | None = None,
    *,
    input: dict[str, Any] | None = None,
    context: dict[str, Any] | None = None,
) -> Steps[Child]:
    """Submit a job as this one's child and its user's, once however often the node runs."""
    position = here("start()")
    check_name("agent", agent)
    if agent not in (agents := position.attempt.services.config.agents):
        raise NotFound(f"There is no agent {agent!r} to start. {suggest(agent, agents)}")
    check_optional_context(context)
    state = graph_input(prompt, with_plain_messages(input))
    return Child((yield from ChildStart(position, agent, state, context).steps()))


def _join(children: Iterable[Child | str]) -> Steps[list[Operation]]:
    """Wait until all of these have ended, in whatever way, and give them in order."""
    if isinstance(children, Child | str):
        raise InvalidInput("Give join a list of children, such as [child].")
    names = [each.operation_id if isinstance(each, Child) else each for each in children]
    for name in names:
        check_name("child", name)
    ended = (yield from reach(here("join()"), "child", children=names)) if names else []
    operations: list[Operation] = _operations().validate_python(ended)
    return operations


def _end(what: str, given: Any) -> datetime | timedelta | None:
    if isinstance(given, int | float) and not isinstance(given, bool):
        try:
            given = timedelta(seconds=given)
        except (OverflowError, ValueError):
            raise InvalidInput(f"The {what} of {given} seconds is out of range.") from None
    return checked_moment(what, given)


def _blocking(steps: Callable[P, Steps[T]]) -> Callable[P, T]:
    @functools.wraps(steps)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return run(steps(*args, **kwargs))

    return call


def _awaitable(steps: Callable[P, Steps[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(steps)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await arun(steps(*args, **kwargs))

    return call


sleep, asleep = _blocking(_sleep), _awaitable(_sleep)
wait_for, await_for = _blocking(_wait_for), _awaitable(_wait_for)
start, astart = _blocking(_start), _awaitable(_start)
join, ajoin = _blocking(_join), _awaitable(_join)
