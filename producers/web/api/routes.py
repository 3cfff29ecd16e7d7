"""The HTTP API. Each route is a method of `Client`, for a user whom the caller may act for."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Response
from pydantic import (
    AwareDatetime,
    BaseModel,
    Field,
    SkipValidation,
    StrictBool,
    ValidationError,
)

from holdover.errors import Forbidden, InvalidInput, NotFound, TooLarge, suggest
from holdover.labels import MOST_LABELS, parsed
from holdover.producers.web.api.conventions import Body, Label, Limit, User, api_router, as_json
from holdover.producers.web.problems import invalid
from holdover.producers.web.site import Caller, TheCaller
from holdover.records import Event, Operation, Question, Status, Submitted, Worker, to_json

router = api_router()

Moment = Annotated[
    str | None, Field(max_length=100, description="A time with its zone, or a span such as 2h30m")
]


class Job(Body):
    """A job, which has either a `prompt` or an `input`."""

    agent: str
    prompt: str | None = None
    input: dict[str, Any] | None = None
    operation_id: str | None = None
    user: str | None = None
    thread: str | None = None
    context: dict[str, Any] | None = None
    labels: dict[str, str] | None = Field(None, max_length=MOST_LABELS, fail_fast=True)
    stream: StrictBool = False


class _Timed(Body):
    at: Moment = None
    deadline: Moment = None


class OneJob(Job, _Timed):
    replace: StrictBool = False


class Jobs(_Timed):
    # FastAPI would validate the jobs on the event loop, and continue after the first bad one.
    jobs: list[SkipValidation[Job]]


class Answer(Body):
    action: str
    content: dict[str, Any] = Field(default={})


class Signal(Body):
    name: str
    data: Any = Field(None, description="Any JSON value. Without one, the job gets {}")
    key: str | None = Field(
        None, description="An idempotency key: a second signal with it is ignored"
    )


class Operations(BaseModel):
    items: list[Operation]
    # For the next page, pass this as `before`.
    next: str | None


@router.post("/operations", response_model=Operation, status_code=202)
def submit(job: OneJob, caller: TheCaller, user: User = None) -> Response:
    """Queue a job. The same `operation_id` with the same input returns the first operation."""
    return as_json(caller.client.submit(**_allowed(caller, job, user)), 202)


@router.post("/batches", response_model=Submitted, status_code=202)
def submit_many(batch: Jobs, caller: TheCaller, user: User = None) -> Response:
    """Queue all the jobs or none. Each needs an `operation_id`."""
    most = caller.site.config.user_limits.max_batch_jobs
    if caller.limited_user is not None and len(batch.jobs) > most:
        raise TooLarge(
            f"The batch has {len(batch.jobs):,} jobs, but a user may send at most {most:,} "
            "(max_batch_jobs). Nothing was submitted. Split it."
        )
    jobs = (_allowed(caller, _row(at, given), user) for at, given in enumerate(batch.jobs))
    return as_json(caller.client.submit_many(jobs, at=batch.at, deadline=batch.deadline), 202)


@router.get("/operations", response_model=Operations)
def list_operations(
    caller: TheCaller,
    status: Status | None = None,
    agent: str | None = None,
    thread: str | None = None,
    changed_since: AwareDatetime | None = None,
    before: str | None = None,
    label: Label = None,
    id_contains: str | None = None,
    parent: str | None = None,
    limit: Limit = 50,
    user: User = None,
) -> Response:
    """List operations, newest first. For the next page, pass `next` as `before`."""
    found = caller.client.list(
        status=status,
        agent=agent,
        thread=thread,
        user=caller.acting_for(user),
        changed_since=_within_reason(changed_since),
        before=before,
        labels=parsed(label),
        id_contains=id_contains,
        parent=parent,
        limit=limit + 1,
    )
    last = found[limit - 1].operation_id if len(found) > limit else None
    return as_json({"items": to_json(list(found[:limit])), "next": last})


@router.get("/operations/{operation_id:name}", response_model=Operation)
def status(operation_id: str, caller: TheCaller, user: User = None) -> Response:
    return as_json(caller.client.status(operation_id, user=caller.acting_for(user)))


@router.get("/operations/{operation_id:name}/history", response_model=list[Event])
def history(operation_id: str, caller: TheCaller, after: int = 0, user: User = None) -> Response:
    """The events whose number is above `after`."""
    return as_json(caller.client.history(operation_id, after=after, user=caller.acting_for(user)))


@router.post("/operations/{operation_id:name}/signals", response_model=Operation, status_code=202)
def signal(operation_id: str, given: Signal, caller: TheCaller, user: User = None) -> Response:
    """Send a signal, which is kept until the job's `wait_for` takes it.

    A finished job refuses it.
    """
    sent = caller.client.signal(operation_id, **dict(given), user=caller.acting_for(user))
    return as_json(sent, 202)


@router.post("/operations/{operation_id:name}/cancel", response_model=Operation)
def cancel(operation_id: str, caller: TheCaller, user: User = None) -> Response:
    return as_json(caller.client.cancel(operation_id, user=caller.acting_for(user)))


@router.post("/operations/{operation_id:name}/retry", response_model=Operation)
def retry(operation_id: str, caller: TheCaller, user: User = None) -> Response:
    """Queue a failed or expired operation again, from its last checkpoint."""
    return as_json(caller.client.retry(operation_id, user=caller.acting_for(user)))


@router.get("/questions", response_model=list[Question])
def questions(
    caller: TheCaller, after: str | None = None, limit: Limit = 50, user: User = None
) -> Response:
    """The open questions that the user may answer, oldest first. `after` is a question's ID."""
    return as_json(caller.client.questions(user=caller.acting_for(user), after=after, limit=limit))


@router.get("/questions/{question_id:name}", response_model=Question)
def question(question_id: str, caller: TheCaller, user: User = None) -> Response:
    return as_json(caller.client.question(question_id, user=caller.acting_for(user)))


@router.post("/questions/{question_id:name}/answer", status_code=204)
def answer(question_id: str, given: Answer, caller: TheCaller, user: User = None) -> None:
    """Answer a question. Repeating the answer changes nothing, and a different one is refused."""
    caller.client.answer(question_id, given.action, given.content, user=caller.acting_for(user))


@router.get("/workers", response_model=list[Worker])
def workers(caller: TheCaller) -> Response:
    """List the workers. Only operators may."""
    caller.require_operator()
    return as_json(caller.client.workers())


def _row(index: int, given: object) -> Job:
    refusal = InvalidInput("A job must be a JSON object.")
    try:
        if isinstance(given, dict):
            return Job.model_validate(given)
    except ValidationError as error:
        refusal = invalid(error.errors(), f"jobs.{index}")
    refusal.index = index
    raise refusal


def _allowed(caller: Caller, job: Job, user: str | None) -> dict[str, Any]:
    acting_for = caller.acting_for(user if job.user is None else job.user)
    check_context(caller, job.agent, job.context)
    return dict(job) | {"user": acting_for}


def check_context(caller: Caller, agent: str, context: dict[str, Any] | None) -> None:
    agents = caller.site.config.agents
    if agent not in agents:  # The config's own error would reveal the file's path.
        raise NotFound(f"There is no agent {agent[:100]!r}. {suggest(agent[:100], agents)}")
    allowed = agents[agent].user_context
    # A context steers the agent: it can say where a secret is sent, or whose data is read.
    if caller.principal.role == "user" and (others := (context or {}).keys() - set(allowed)):
        raise Forbidden(
            f"A user may not set {min(others)[:100]!r} in the context of {agent!r}. "
            f"The agent's user_context allows: {', '.join(allowed) or 'nothing'}."
        )


def _within_reason(moment: datetime | None) -> datetime | None:
    """Clamps the year, because the calendar's first and last day overflow in other time zones."""
    return moment and moment.replace(year=min(max(moment.year, 4), 9996))
