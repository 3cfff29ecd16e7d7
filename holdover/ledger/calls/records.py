"""What the ledger knows of a tool call."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any


class Outcome(StrEnum):
    RESULT = "result"
    REFUSED = "refused"
    INPUT_REQUIRED = "input_required"
    # The server runs the call as a task. The task's ending takes this outcome's place.
    TASK = "task"
    STATE_REJECTED = "state_rejected"
    NOT_RUN = "not_run"
    UNKNOWN = "unknown"
    # The server itself says that it cannot tell, so no repeat is safe.
    REPORTED_UNKNOWN = "reported_unknown"
    # A local tool stopped at a question, a call or a subgraph inside it, and is entered again.
    INTERRUPTED = "interrupted"
    # The round's result, usually an error, was set aside so that the tool can run once more.
    SET_ASIDE = "set_aside"
    # Stands for a request that may have been sent between a backup and its restore.
    FORGOTTEN = "forgotten"


IN_DOUBT = (None, Outcome.UNKNOWN, Outcome.REPORTED_UNKNOWN, Outcome.FORGOTTEN)
# In a result that a fork has inherited: the ID of the tool call that it first answered.
ANSWERS_TOOL_CALL = "answers_tool_call"
# The idempotency argument of a call that starts a child.
CHILD_KEY = "holdover_child"


@dataclass(frozen=True)
class Place:
    """Where in the graph a call was made."""

    task: str
    tool_call_id: str | None
    checkpoint_id: str | None
    # The checkpoint that each graph stood at, from the root down to the task's own.
    steps: list[str] = field(default_factory=list)
    # The calls of the local tools that it was made in, from the innermost out.
    within: list[str] = field(default_factory=list)
    # A digest of the arguments as they were given there, before any defaults or edits.
    asked_for: str = ""


@dataclass(frozen=True)
class Safety:
    """What is known about sending a call again."""

    read_only: bool = False
    repeatable: bool = False
    idempotency_argument: str | None = None


@dataclass(frozen=True)
class Response:
    outcome: Outcome
    body: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Round:
    number: int
    token: int
    sent_at: datetime
    deadline: datetime
    request: dict[str, Any]
    outcome: Outcome | None = None
    response: dict[str, Any] | None = None

    @property
    def in_doubt(self) -> bool:
        return self.outcome in IN_DOUBT


@dataclass(frozen=True)
class Origin:
    """The call that a fork has inherited. Servers and reconcilers know it by these IDs."""

    operation_id: str
    call_id: str


@dataclass(frozen=True)
class CallRecord:
    """A recorded call.

    `result` has the form of MCP's CallToolResult. `safety` is as it was at the first send.
    """

    call_id: str
    place: Place
    name: str
    arguments: dict[str, Any]
    safety: Safety
    result: dict[str, Any] | None = None
    rounds: tuple[Round, ...] = ()
    origin: Origin | None = None

    @property
    def starts_a_child(self) -> bool:
        return self.safety.idempotency_argument == CHILD_KEY

    @property
    def sent_as(self) -> str:
        return self.origin.call_id if self.origin else self.call_id

    @property
    def delivered(self) -> list[Round]:
        """The rounds that may have reached the server."""
        return [each for each in self.rounds if each.outcome is not Outcome.NOT_RUN]

    @property
    def may_have_run(self) -> bool:
        harmless = (Outcome.REFUSED, Outcome.STATE_REJECTED)
        return any(each.outcome not in harmless for each in self.delivered)

    @property
    def may_have_had_an_effect(self) -> bool:
        return self.may_have_run and not self.safety.read_only

    @property
    def is_unknown(self) -> bool:
        return self.result is None and any(each.in_doubt for each in self.rounds)


def child_id_for(call_id: str) -> str:
    return f"child_{call_id.removeprefix('c_')}"


def value_result(value: Any) -> dict[str, Any]:
    """A result that someone gives in the tool's place."""
    if isinstance(value, str):
        return text_result(value)
    return text_result(json.dumps(value)) | {"value": value}


def text_result(text: str, *, is_error: bool = False) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}
