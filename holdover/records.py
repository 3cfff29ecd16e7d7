"""The records that clients return. `to_json` gives the form that `--json` prints."""

from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

# The name shown for a request that named no user.
OPERATOR = "the operator"


class Status(StrEnum):
    """The status of a job. Each member equals its text, so `status == "completed"` works.

    Attributes:
        QUEUED: `"queued"`. The job is ready to run, or is held back for the reason in `delay`.
        RUNNING: `"running"`. A worker is running the job.
        WAITING: `"waiting_for_input"`. The job is parked until its questions are answered.
        SUSPENDED: `"waiting"`. The job is parked on a time, a signal, a child or a server's task.
        COMPLETED: `"completed"`. The graph reached its end.
        FAILED: `"failed"`. An error ended the job.
        CANCELLED: `"cancelled"`. The job was cancelled before it ended.
        EXPIRED: `"expired"`. The job passed its deadline, or nobody answered its question.
    """

    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting_for_input"
    SUSPENDED = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"

    @property
    def finished(self) -> bool:
        """Whether the job has completed, failed, expired or been cancelled."""
        return self not in (Status.QUEUED, Status.RUNNING, Status.WAITING, Status.SUSPENDED)

    @property
    def settled(self) -> bool:
        """Whether the job has finished or waits for an answer. `Client.wait` returns then."""
        return self.finished or self is Status.WAITING


class EventKind(StrEnum):
    """The kinds of events in a job's history. The values are stored, so none may change."""

    SUBMITTED = "submitted"
    CLAIMED = "claimed"
    MODEL_CALLED = "model_called"
    CALL_SENT = "call_sent"
    CALL_PROGRESS = "call_progress"
    CALL_RETURNED = "call_returned"
    CALL_RECONCILED = "call_reconciled"
    CALL_ABANDONED = "call_abandoned"
    CALL_DOUBTED = "call_doubted"
    CALL_INHERITED = "call_inherited"
    SESSION_REPLACED = "session_replaced"
    ANSWER_SENT = "answer_sent"
    ASKED = "asked"
    PARKED = "parked"
    ANSWERED = "answered"
    RESUMED = "resumed"
    SUSPENDED = "suspended"
    WOKEN = "woken"
    WAIT_ENDED = "wait_ended"
    SIGNALLED = "signalled"
    CHILD_STARTED = "child_started"
    QUESTION_EXPIRED = "question_expired"
    QUESTION_WITHDRAWN = "question_withdrawn"
    BACKED_OFF = "backed_off"
    HANDED_BACK = "handed_back"
    WORKER_LOST = "worker_lost"
    RESTORED = "restored"
    RETRIED = "retried"
    FORKED = "forked"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    PRUNED = "pruned"


RequestType = Literal["form", "url", "approval", "reconcile", "interrupt", "consent"]


@dataclass(frozen=True)
class Question:
    """Something that a person must decide before the job continues.

    Attributes:
        question_id: The ID to pass to `Client.answer`.
        operation_id: The job that asks.
        request_type: `form`, `url`, `approval`, `reconcile`, `interrupt` or `consent`.
        message: The text to show.
        schema: The JSON Schema that the fields of an `accept` must fit.
        url: The address to visit, for a `url` or `consent` question.
        tool: The tool that the question is about, if any.
        arguments: The arguments of that tool's call.
        actions: The actions that answer this question, such as `accept` and `decline`.
        approvers: The users who answer in place of the job's user.
        checkpoint_id: The checkpoint at which the job is parked.
        asked_at: When the question was asked.
        expires_at: When the question expires. A `reconcile` question never does.
        user: The job's user, so that an approver knows who is asking.
        agent: The job's agent.
        action_schemas: A JSON Schema for each action that takes other fields than it usually does.
        mark_safe: For a `reconcile` question about a local tool, the lines of config that would
            mark the tool as safe to repeat.
    """

    question_id: str
    operation_id: str
    request_type: RequestType
    message: str
    schema: dict[str, Any]
    url: str | None
    tool: str | None
    arguments: dict[str, Any]
    actions: list[str]
    approvers: list[str]
    checkpoint_id: str | None
    asked_at: datetime
    expires_at: datetime | None
    user: str | None = None
    agent: str = ""
    action_schemas: dict[str, dict[str, Any]] = field(default_factory=dict)
    mark_safe: str = ""


@dataclass(frozen=True)
class Result:
    """What a completed job returned.

    Attributes:
        text: The text of the last message, or `""` if there is none.
        output: The graph's output without its messages, or the keys in the agent's `output`.
    """

    text: str
    output: Any


@dataclass(frozen=True)
class Failure:
    """Why a job failed or expired.

    Attributes:
        message: What happened, and what to do about it.
        traceback: Where the graph raised an exception. Only operators get it.
    """

    message: str
    traceback: str | None = None


@dataclass(frozen=True)
class UnknownCall:
    """A tool call that was sent, and that may or may not have had its effect.

    Attributes:
        call_id: The ID that the request carried as `holdover/call-id`.
        tool: The tool's name.
        arguments: The call's arguments.
    """

    call_id: str
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Usage:
    """How much a job has used its models.

    Attributes:
        model_calls: The number of model calls.
        input_tokens: The input tokens, as the models reported them.
        output_tokens: The output tokens, as the models reported them.
    """

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class DelayReason(StrEnum):
    """Why a queued or running job is not moving. Each member equals its name in lower case.

    Attributes:
        WORKER_DEAD: The process of the job's worker has ended.
        WORKER_SILENT: The lease of the job's worker has ended.
        NO_WORKER: No worker is alive.
        NO_WORKER_FOR_AGENT: No live worker has the job's agent.
        THREAD: An earlier job on the same thread is unfinished.
        BACKOFF: The job is backing off after a transient error.
        LIMIT: A limit on running jobs holds the job back.
        START_TIME: The job's start time has not come.
        QUEUE: The job has been due for over 5 seconds, and no worker has taken it.
    """

    WORKER_DEAD = "worker_dead"
    WORKER_SILENT = "worker_silent"
    NO_WORKER = "no_worker"
    NO_WORKER_FOR_AGENT = "no_worker_for_agent"
    THREAD = "thread"
    BACKOFF = "backoff"
    LIMIT = "limit"
    START_TIME = "start_time"
    QUEUE = "queue"


@dataclass(frozen=True)
class Delay:
    """Why a queued or running job is not moving, with the details.

    Attributes:
        reason: The cause.
        behind: The ID of the first unfinished job on the thread, unless that is another user's.
        limit: The limit that holds the job back.
        error: The error that the job is backing off from.
        since: When the job's worker was last seen, or when the job became due.
        until: The job's start time, or the end of its backoff.
    """

    reason: DelayReason
    behind: str | None = None
    limit: str | None = None
    error: str | None = None
    since: datetime | None = None
    until: datetime | None = None


MOST_CHILDREN_LISTED = 100
WaitKind = Literal["time", "signal", "child", "task"]


@dataclass(frozen=True)
class Wait:
    """Something other than a person that a parked job waits for.

    Attributes:
        kind: `time`, `signal`, `child` or `task`.
        name: The name of the signal, or of the tool whose task is awaited.
        until: The end of the sleep, or the signal's timeout.
        operation_id: The child's ID.
    """

    kind: WaitKind
    name: str | None = None
    until: datetime | None = None
    operation_id: str | None = None


@dataclass(frozen=True)
class Child:
    """The handle that `start` returns and `join` takes. You may keep it in the graph's state.

    Attributes:
        operation_id: The child job's ID.
    """

    operation_id: str


@dataclass(frozen=True)
class Operation:
    """A job as it was when it was read. Call `Client.status` for a newer copy.

    Attributes:
        operation_id: The job's ID.
        agent: The agent that runs the job.
        user: The user whom the job belongs to, if any.
        thread: The conversation that the job continues, if any.
        status: The job's status.
        worker: The name of the worker that is running the job now.
        attempts: How often a worker has claimed the job.
        result: What the job returned, once it has completed.
        error: Why the job failed or expired.
        questions: The job's open questions.
        unknown_calls: The tool calls whose outcome is unknown.
        usage: The job's model calls and tokens so far.
        created_at: When the job was submitted.
        updated_at: When the job last changed.
        start_at: The time before which the job does not start.
        deadline: The time at which the job expires if it is unfinished.
        held_by: The limit that keeps the job queued, such as `"user ann"` or `"agent clerk"`.
        pruned_at: When the job's content was deleted. A pruned job has no `result` and no
            `error`, whatever its status.
        delay: Why the job is not moving, if it is queued or running and stands still.
        labels: The job's labels.
        forked_from: For a fork, the ID of the job that it was made from.
        forked_before: For a fork, the step at which it began.
        parent: For a child, the ID of the job that started it.
        waiting_for: The times, signals, children and tasks that the job waits for. At most 100
            children are listed for each `join`.
    """

    operation_id: str
    agent: str
    user: str | None
    thread: str | None
    status: Status
    worker: str | None
    attempts: int
    result: Result | None
    error: Failure | None
    questions: list[Question]
    unknown_calls: list[UnknownCall]
    usage: Usage
    created_at: datetime
    updated_at: datetime
    start_at: datetime | None = None
    deadline: datetime | None = None
    held_by: str | None = None
    pruned_at: datetime | None = None
    delay: Delay | None = None
    labels: dict[str, str] = field(default_factory=dict)
    forked_from: str | None = None
    forked_before: int | None = None
    parent: str | None = None
    waiting_for: list[Wait] = field(default_factory=list)


@dataclass(frozen=True)
class Submitted:
    """What `Client.submit_many` did.

    Attributes:
        new: How many jobs were added.
        existing: How many jobs had been submitted before.
    """

    new: int
    existing: int


@dataclass(frozen=True)
class Changed:
    """What `Client.cancel_many` or `Client.retry_many` did.

    Attributes:
        selected: How many jobs the selection held.
        changed: How many jobs were cancelled or retried.
        refusals: The reason for each of the first few refusals, by operation ID.
    """

    selected: int
    changed: int
    refusals: dict[str, str] = field(default_factory=dict)


EntryKind = Literal[
    "input", "reply", "message", "call", "question", "wait", "update", "result", "error", "pruned"
]


@dataclass(frozen=True)
class Entry:
    """One item of a transcript. Its `kind` decides which of the optional fields are set.

    Attributes:
        entry_id: The ID to pass to `Client.entry`, or as `after` to `Client.transcript`.
        operation_id: The job that the entry belongs to.
        kind: `input`, `reply`, `message`, `call`, `question`, `wait`, `update`, `result`, `error`
            or `pruned`.
        step: The graph's step. Step 0 takes the input.
        at: When it happened.
        node: The nodes that ran in that step. A subgraph's node is written `outer > inner`.
        text: The text of a prompt, message, question, wait, result or error.
        role: The role of a message.
        tool: The tool that was called.
        arguments: The call's arguments.
        result: The call's result.
        status: How far a call, question or wait has got.
        value: An input, update or output, or the parts of a message or result that are not text.
        tool_calls: The calls that a model's reply asks for.
        call_id: The call's ID.
        inherited_from: For a call whose result a fork reused, the job that made the call.
        question_id: The question's ID.
        answer: The answer to the question.
        cut: The names of the fields that were too long, and hold only their beginning.
    """

    entry_id: str
    operation_id: str
    kind: EntryKind
    step: int
    at: datetime
    node: str | None = None
    text: str = ""
    role: str | None = None
    tool: str | None = None
    arguments: Any = None
    result: Any = None
    status: str | None = None
    value: Any = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    call_id: str | None = None
    inherited_from: str | None = None
    question_id: str | None = None
    answer: dict[str, Any] | None = None
    cut: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Event:
    """One item of a job's history.

    Attributes:
        operation_id: The job that the event belongs to.
        number: The event's position in the job's history, counted from 1.
        at: When it happened, by the database's clock.
        kind: What happened, such as `call_sent`. A later release may add kinds.
        data: The details, which depend on `kind`.
    """

    operation_id: str
    number: int
    at: datetime
    kind: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Worker:
    """A worker process, as the ledger knows it.

    Attributes:
        worker_id: An ID that is new at each start.
        name: The worker's `--name`.
        host: The machine that it runs on.
        pid: Its process ID there.
        status: `alive`, `stopped` if it shut down, or `lost` if it died or went silent.
        agents: The agents that it can run.
        concurrency: How many jobs it can run at once.
        running: How many jobs it is running.
        started_at: When it started.
        seen_at: When it last renewed its lease.
    """

    worker_id: str
    name: str
    host: str
    pid: int
    status: Literal["alive", "stopped", "lost"]
    agents: list[str]
    concurrency: int
    running: int
    started_at: datetime
    seen_at: datetime


def who(user: str | None, by: str | None) -> str:
    """Who acted, from an event's `user` and `by`."""
    return f"{by}, for {user}" if user and by and by != user else by or user or OPERATOR


def to_json(value: Any) -> Any:
    """A record, or a list of them, as plain JSON values."""
    if is_dataclass(value):
        return {each.name: to_json(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return value
