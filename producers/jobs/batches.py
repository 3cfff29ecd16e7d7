"""Submits many jobs, all or none."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from holdover.config import Config
from holdover.errors import Conflict, HoldoverError, InvalidInput, suggest
from holdover.ledger.connection.database import Database
from holdover.ledger.requests import submissions
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.ledger.requests.submissions import Submission, Timing
from holdover.producers.jobs.checks import checked_job
from holdover.records import Submitted
from holdover.telemetry import tracing

# These fields can be CSV columns. A sheet's own `labels` or `stream` column means something else.
COLUMNS = ("operation_id", "agent", "prompt", "input", "user", "thread", "context")
FIELDS = (*COLUMNS, "labels", "stream")
# A longer trace would be unreadable, so each job of a larger batch starts its own trace.
MOST_JOBS_IN_A_TRACE = 100


def submit_all(
    config: Config,
    database: Database,
    given: Iterable[Mapping[str, Any]],
    progress: Callable[[int], None] | None,
    timing: Timing | None,
    limit: BacklogLimit | None,
    by: str | None = None,
) -> Submitted:
    """Checks all the jobs, then stores them in one write.

    Checking comes first because other writers may have to wait for that write.
    """
    with _naming_the_job(), tracing.Span("submit", "PRODUCER", {}).as_current() as span:
        jobs = list(_checked(config, given, timing, by))
        span.note({"holdover.jobs": len(jobs)})
        if len(jobs) <= MOST_JOBS_IN_A_TRACE and (parent := tracing.traceparent()):
            jobs = [replace(job, traceparent=parent) for job in jobs]
        new = database.read(submissions.count_new, jobs, limit)
        if new:
            new = database.write(submissions.submit, jobs, progress, limit)
    return Submitted(new=new, existing=len(jobs) - new)


def _checked(
    config: Config, given: Iterable[Mapping[str, Any]], timing: Timing | None, by: str | None
) -> Iterator[Submission]:
    by_id: dict[str, Submission] = {}
    by_thread: dict[str, Submission] = {}
    for index, fields in enumerate(given):
        try:
            job = _job(config, fields, timing, by)
            first = by_id.setdefault(job.operation_id, job)
            if (first.user, first.fingerprint) != (job.user, job.fingerprint):
                raise Conflict(
                    f"An earlier job has the operation ID {job.operation_id!r} too, but differs "
                    "from this one. Give each job an ID of its own."
                )
            if job.thread is not None:
                first = by_thread.setdefault(job.thread, job)
                submissions.check_thread(job, first.user, first.agent)
        except HoldoverError as refusal:
            refusal.index = index
            raise
        yield job


def _job(
    config: Config, fields: Mapping[str, Any], timing: Timing | None, by: str | None
) -> Submission:
    if not isinstance(fields, Mapping):
        raise InvalidInput("A job must be an object with operation_id, agent and prompt or input.")
    for name in fields:
        if name not in FIELDS:
            raise InvalidInput(f"A job has no field {name!r}. {suggest(str(name), FIELDS)}")
    if fields.get("operation_id") is None:
        raise InvalidInput("The job has no operation_id. Add one, so that it cannot run twice.")
    if not isinstance(fields.get("agent"), str):
        raise InvalidInput(f"The job names no agent. {suggest('', config.agents)}")
    arguments: dict[str, Any] = {"prompt": None, **fields}
    return checked_job(config, **arguments, timing=timing, by=by)


@contextlib.contextmanager
def _naming_the_job() -> Iterator[None]:
    try:
        yield
    except HoldoverError as reason:
        if reason.index is None:
            raise
        refusal = type(reason)(f"jobs[{reason.index}]: {reason} Nothing was submitted.")
        vars(refusal).update(vars(reason))
        raise refusal from reason
