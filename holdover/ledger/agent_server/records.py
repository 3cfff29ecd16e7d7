"""Assistants, threads and runs, as the ledger gives them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

ThreadStatus = Literal["idle", "busy", "interrupted", "error"]
RunStatus = Literal["pending", "running", "success", "error", "timeout", "interrupted"]
MultitaskStrategy = Literal["enqueue", "reject", "interrupt", "rollback"]


@dataclass(frozen=True)
class Assistant:
    assistant_id: str
    # The name of an agent.
    graph_id: str
    name: str
    description: str | None
    config: dict[str, Any]
    context: dict[str, Any]
    metadata: dict[str, Any]
    version: int
    # Who made it. None for an operator's, and for the one that each graph has.
    user: str | None
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class Thread:
    thread_id: str
    # The thread's name in the rest of the ledger. It differs from `thread_id` only if that name was
    # taken.
    thread: str
    user: str | None
    # The agent that ran on it last, if any has.
    agent: str | None
    metadata: dict[str, Any]
    status: ThreadStatus
    created_at: datetime
    updated_at: datetime
    # When a run last began or ended on it, or its state was edited.
    state_updated_at: datetime
    # True if the thread was made for a run that had none.
    is_temporary: bool = False
    # True if the thread was begun outside this API. It has no row here until `threads.adopt`.
    is_native: bool = False


@dataclass(frozen=True)
class Run:
    run_id: str
    thread_id: str
    operation_id: str
    assistant_id: str
    status: RunStatus
    metadata: dict[str, Any]
    kwargs: dict[str, Any]
    multitask_strategy: MultitaskStrategy
    # The run covers the events after `after_event`, up to `last_event` once it has ended, and the
    # attempts after the lease token `after_token`.
    after_event: int
    last_event: int | None
    after_token: int
    created_at: datetime
    updated_at: datetime
    cancel_reason: str | None = None

    @property
    def stream_modes(self) -> list[str]:
        given = self.kwargs.get("stream_mode") or "values"
        return [given] if isinstance(given, str) else given


@dataclass(frozen=True)
class Cron:
    """A row of the table `crons`, which explains the fields."""

    cron_id: str
    assistant_id: str
    thread_id: str | None
    user: str | None
    schedule: str
    timezone: str | None
    end_time: datetime | None
    enabled: bool
    on_run_completed: str | None
    metadata: dict[str, Any]
    payload: dict[str, Any]
    request: dict[str, Any]
    is_confidential: bool
    next_run_date: datetime | None
    created_at: datetime
    updated_at: datetime
