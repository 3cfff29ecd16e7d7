"""A run that is being started: its request, and the steps that every way of starting it shares."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from holdover.ledger import lifecycle, run_ends
from holdover.ledger.agent_server import branching
from holdover.ledger.agent_server.records import Assistant, MultitaskStrategy, Thread
from holdover.ledger.agent_server.resuming import Reply
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state.branches import Tree
from holdover.records import Status
from holdover.run_settings import RunSettings


@dataclass(frozen=True)
class RunRequest:
    """A request for a run, as plain JSON so that a cron can store it.

    Its settings override its assistant's.
    """

    run_id: str
    thread_id: str
    assistant_id: str
    # None is the operator, who acts for the thread's user.
    user: str | None
    by: str
    # With None, the run continues from the thread's state.
    input: Any = None
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    # Fields of `RunSettings`.
    settings: dict[str, Any] = field(default_factory=dict)
    # What clients get back as the run's `kwargs`.
    kwargs: dict[str, Any] = field(default_factory=dict)
    multitask_strategy: MultitaskStrategy = "enqueue"
    after_seconds: float = 0
    checkpoint_id: str | None = None
    makes_thread: bool = False
    is_temporary: bool = False
    traceparent: str | None = None


@dataclass(frozen=True)
class Command:
    replies: Sequence[Reply] = ()
    # The command's `update` and `goto`, in the form in which the saver stores a task's writes.
    writes: Sequence[Any] = ()
    has_goto: bool = False


def metadata_of(assistant: Assistant) -> dict[str, str]:
    """Return the metadata that a run and its thread get from the assistant."""
    return {"graph_id": assistant.graph_id, "assistant_id": assistant.assistant_id}


@dataclass
class NewRun:
    """A run that is being started. Its thread and the thread's unfinished operations are locked."""

    tx: Transaction
    request: RunRequest
    command: Command
    assistant: Assistant
    thread: Thread
    # Oldest first. Only the first can have started.
    unfinished: list[Locked]

    @property
    def who(self) -> dict[str, Any]:
        return {"user": self.request.user, "by": self.request.by}

    @cached_property
    def settings(self) -> RunSettings:
        request, config, own = self.request, self.assistant.config, self.request.settings
        merged: dict[str, Any] = {
            "metadata": self.assistant.metadata
            | self.thread.metadata
            | config.get("metadata", {})
            | request.metadata,
            "tags": [*config.get("tags", ()), *own.get("tags", ())],
            **{n: own.get(n) or config.get(n) for n in ("recursion_limit", "max_concurrency")},
        }
        named = request.run_id, self.assistant.assistant_id, request.thread_id
        return RunSettings(*named, **own | merged)

    def is_own(self, operation: Locked) -> bool:
        return self.request.user in (None, operation.user)

    def is_at_head(self, tree: Tree) -> bool:
        head = tree.heads().get("")
        parked = [each.operation_id for each in self.unfinished if each.status is Status.WAITING]
        inner = tree.subgraph_heads(parked[0]).values() if parked else ()
        return self.request.checkpoint_id in (None, head, tree.original_of(head), *inner)

    def make_way(self, busy: list[Locked], heir: Locked | None) -> None:
        """Cancel or roll back the operations that are in the run's way, as its strategy says."""
        if self.request.multitask_strategy == "rollback":
            for operation in reversed(busy):
                branching.roll_back(self.tx, operation, heir, **self.who)
        else:
            lifecycle.cancel_each(self.tx, busy, **self.who, replaced_by=self.request.run_id)

    def record(self, operation: Locked) -> dict[str, Any]:
        request, assistant = self.request, self.assistant
        return run_ends.begin(
            self.tx,
            operation,
            request.run_id,
            assistant_id=assistant.assistant_id,
            metadata=self.settings.metadata | metadata_of(assistant),
            kwargs=request.kwargs | ({"input": None} if request.input is None else {}),
            multitask_strategy=request.multitask_strategy,
        )
