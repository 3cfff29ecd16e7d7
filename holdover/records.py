"""What users see of the ledger. `to_json` gives the form that `--json` prints."""

from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

# Who acts where no user does.
OPERATOR = "the operator"


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting_for_input"
    # For a time, a signal, a child or a server's task, and for no person.
    SUSPENDED = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"

    @property
    def finished(self) -> bool:
        return self not in (Status.QUEUED, Status.RUNNING, Status.WAITING, Status.SUSPENDED)

    @property
    def settled(self) -> bool:
        """Nothing more happens until a person acts."""
        return self.finished or self is Status.WAITING


class EventKind(StrEnum):
    """What an event tells of. The values are stored, so none may change."""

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
    # The operation's, so that an approver knows who is asking.
    user: str | None = None
    agent: str = ""
    # For an action that takes other fields here than it usually does.
    action_schemas: dict[str, dict[str, Any]] = field(default_factory=dict)
    # For a local tool in doubt: the lines of config that would spare this question next time.
    mark_safe: str = ""


@dataclass(frozen=True)
class Result:
    text: str
    output: Any


@dataclass(frozen=True)
class Failure:
    message: str
    # Where the graph raised. Only operators are given it.
    traceback: str | None = None


@dataclass(frozen=True)
class UnknownCall:
    """A call that was sent, and of which nobody knows whether it had its effect."""

    call_id: str
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Usage:
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class DelayReason(StrEnum):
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
    """Why a queued or running operation is not moving."""

    reason: DelayReason
    # The first operation on its thread, unless that is another user's.
    behind: str | None = None
    limit: str | None = None
    # What it backs off from.
    error: str | None = None
    # When its worker was last seen, or when it became due.
    since: datetime | None = None
    until: datetime | None = None


MOST_CHILDREN_LISTED = 100
WaitKind = Literal["time", "signal", "child", "task"]


@dataclass(frozen=True)
class Wait:
    """Something besides a person that a parked operation waits for."""

    kind: WaitKind
    # A signal's name, or the tool whose task it is.
    name: str | None = None
    # A sleep's end, or a signal's timeout.
    until: datetime | None = None
    # The child's.
    operation_id: str | None = None


@dataclass(frozen=True)
class Child:
    """What `start` gives and `join` takes. It may be kept in the graph's state."""

    operation_id: str


@dataclass(frozen=True)
class Operation:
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
    # The limit that keeps it queued, such as "user ann" or "agent clerk".
    held_by: str | None = None
    # When its content was deleted. It then has no result and no error, whatever its status.
    pruned_at: datetime | None = None
    delay: Delay | None = None
    labels: dict[str, str] = field(default_factory=dict)
    # For a fork, the operation that it was made from, and the step that it began at.
    forked_from: str | None = None
    forked_before: int | None = None
    parent: str | None = None
    # Of a join's unfinished children it has the first 100.
    waiting_for: list[Wait] = field(default_factory=list)


@dataclass(frozen=True)
class Submitted:
    """Of many jobs, how many became operations, and how many had been submitted before."""

    new: int
    existing: int


@dataclass(frozen=True)
class Changed:
    """How many operations a selection held, how many were changed, and why some were not."""

    selected: int
    changed: int
    # The first few, by operation ID.
    refusals: dict[str, str] = field(default_factory=dict)


EntryKind = Literal[
    "input", "reply", "message", "call", "question", "wait", "update", "result", "error", "pruned"
]


@dataclass(frozen=True)
class Entry:
    """One thing that a job did. Which fields it has depends on its kind."""

    entry_id: str
    operation_id: str
    kind: EntryKind
    step: int
    at: datetime
    # The nodes that ran in its step. In a subgraph: "outer > inner".
    node: str | None = None
    text: str = ""
    role: str | None = None
    tool: str | None = None
    arguments: Any = None
    result: Any = None
    status: str | None = None
    # An input, an update, an output, or what a message or a result holds besides text.
    value: Any = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    call_id: str | None = None
    # For a call that a fork did not make anew, the operation that made it.
    inherited_from: str | None = None
    question_id: str | None = None
    answer: dict[str, Any] | None = None
    # The fields of which only the beginning is given.
    cut: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Event:
    operation_id: str
    number: int
    at: datetime
    # An `EventKind`, or a kind that another release wrote.
    kind: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Worker:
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
