"""The steps of `sleep`, `wait_for`, `start` and `join`, shared by their sync and async forms."""

import functools
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from holdover.errors import InvalidInput, NotFound, suggest
from holdover.input_checks import check_name, check_optional_context, graph_input
from holdover.messages import with_plain_messages
from holdover.moments import Moment, checked_moment
from holdover.records import Child, Operation
from holdover.tasks.waits.children import ChildStart
from holdover.tasks.waits.reaching import Steps, here, reach

_operations = functools.cache(lambda: TypeAdapter(list[Operation]))


def sleep(span: Moment | float) -> Steps[None]:
    if (end := _end("span", span)) is None:
        raise InvalidInput('Give sleep a span, such as "3d", or a time.')
    yield from reach(here("sleep()"), "time", end=end)


def wait_for(name: str, timeout: Moment | float | None) -> Steps[Any]:
    check_name("signal's name", name)
    end = _end("timeout", timeout)
    return (yield from reach(here("wait_for()"), "signal", name=name, end=end))


def start(
    agent: str, prompt: str | None, input: dict[str, Any] | None, context: dict[str, Any] | None
) -> Steps[Child]:
    position = here("start()")
    check_name("agent", agent)
    if agent not in (agents := position.attempt.services.config.agents):
        raise NotFound(f"There is no agent {agent!r} to start. {suggest(agent, agents)}")
    check_optional_context(context)
    state = graph_input(prompt, with_plain_messages(input))
    return Child((yield from ChildStart(position, agent, state, context).steps()))


def join(children: Iterable[Child | str]) -> Steps[list[Operation]]:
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
