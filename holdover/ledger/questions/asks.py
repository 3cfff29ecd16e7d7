"""What an attempt wants to know from a person, and what the person said."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from holdover.digest import digest
from holdover.records import RequestType


@dataclass(frozen=True)
class Ask:
    """A question before it is stored.

    `key` says what is asked and where, and is the same on every attempt. An answer is found by
    its key alone, which is why it can never reach another question.
    """

    key: str
    request_type: RequestType
    message: str
    actions: list[str]
    schema: dict[str, Any] = field(default_factory=dict)
    url: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    approvers: list[str] = field(default_factory=list)
    call_id: str | None = None
    action_schemas: dict[str, dict[str, Any]] = field(default_factory=dict)
    mark_safe: str = ""
    # The path of the task that asks.
    task: str = ""
    # In the first question of an `interrupt()` on a thread: its `value` and `response_schema`.
    interrupt: dict[str, Any] | None = None

    @property
    def content_digest(self) -> str:
        """A digest that is equal whenever the same node asks the same thing, at any checkpoint."""
        nodes = [part.partition(":")[0] for part in self.task.split("|") if ":" in part]
        return digest(nodes, vars(self) | dict.fromkeys(("key", "call_id", "task")))

    @property
    def is_pause(self) -> bool:
        return self.key.startswith("pause/")


@dataclass(frozen=True)
class Answer:
    ask: Ask
    action: str
    content: dict[str, Any]
    answered_at: datetime


def reconcile_key(call_id: str, round_number: int) -> str:
    """Return a round's key. Each round has its own question, so one `retry` permits one send."""
    return f"{call_id}/reconcile/{round_number}"
