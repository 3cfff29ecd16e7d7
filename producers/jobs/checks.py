"""Turns what a producer hands in into a checked submission."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from holdover.config import Config
from holdover.errors import Forbidden, InvalidInput
from holdover.input_checks import (
    check_given,
    check_name,
    check_optional_context,
    check_value,
    graph_input,
)
from holdover.labels import Labels, checked
from holdover.ledger.requests.forking import Forking
from holdover.ledger.requests.schedules import schedule_of
from holdover.ledger.requests.submissions import Submission, Timing
from holdover.moments import Moment, checked_moment
from holdover.records import Operation
from holdover.telemetry import tracing


def checked_job(
    config: Config,
    agent: str,
    prompt: str | None,
    *,
    input: dict[str, Any] | None = None,
    operation_id: str,
    user: str | None = None,
    thread: str | None = None,
    context: dict[str, Any] | None = None,
    replace: bool = False,
    timing: Timing | None = None,
    labels: Labels | None = None,
    stream: bool = False,
    by: str | None = None,
) -> Submission:
    config.check_agent(agent)
    check_given({"operation ID": operation_id, "user": user, "thread": thread})
    _leave_to_schedules(config, operation_id, agent, user, thread)
    if replace and thread is None:
        raise InvalidInput("To replace a thread's unfinished operations, name the thread.")
    check_optional_context(context)
    state = graph_input(prompt, input)
    if not isinstance(stream, bool):
        raise InvalidInput("A job's stream must be true or false.")
    return Submission(
        operation_id,
        agent,
        state,
        user,
        thread,
        context or None,
        timing,
        labels=checked(labels) or None,
        stream=stream,
        by=by,
    )


def check_fork(config: Config, wanted: Forking, old: Operation) -> None:
    config.check_agent(old.agent)
    _leave_to_schedules(config, wanted.new_id, old.agent, old.user, old.thread)
    check_optional_context(wanted.context)
    if wanted.input is not None:
        graph_input(None, wanted.input)


def check_signal(
    operation_id: str, name: str, data: Any, key: str | None, user: str | None
) -> None:
    check_name("operation ID", operation_id)
    check_name("signal's name", name)
    check_given({"signal's key": key, "user": user})
    check_value("signal's data", data)


def checked_timing(at: Moment | None, deadline: Moment | None) -> Timing | None:
    if at is None and deadline is None:
        return None
    return Timing(checked_moment("start", at), checked_moment("deadline", deadline))


@contextlib.contextmanager
def traced(job: Submission) -> Iterator[Submission]:
    """Opens a tracing span.

    If the job is submitted within it, its attempts are the span's children.
    """
    about = {"holdover.operation.id": job.operation_id, "gen_ai.agent.name": job.agent}
    with tracing.Span(f"submit {job.agent}", "PRODUCER", about).as_current():
        yield dataclasses.replace(job, traceparent=tracing.traceparent())


def _leave_to_schedules(
    config: Config, operation_id: str, agent: str, user: str | None, thread: str | None
) -> None:
    """Refuses an ID or a thread that a schedule uses, because the job would block its ticks."""
    if schedule_of(operation_id) in config.schedules:
        raise Forbidden(
            f"The operation ID {operation_id!r} belongs to a schedule. Choose another ID."
        )
    if thread is not None:
        owners = {(s.agent, s.user) for s in config.schedules.values() if s.thread == thread}
        if owners and (agent, user) not in owners:
            raise Forbidden(f"The thread {thread!r} belongs to a schedule. Choose another.")
