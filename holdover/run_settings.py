"""What a run of the Agent Server's API asks of its operation, besides an input and a context."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RunSettings:
    """The settings are stored with the operation. Each run that continues it replaces them."""

    run_id: str
    assistant_id: str
    # What clients call the thread.
    thread_id: str
    metadata: dict[str, Any] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    recursion_limit: int | None = None
    max_concurrency: int | None = None
    # Names of nodes, or "*".
    interrupt_before: list[str] | str | None = None
    interrupt_after: list[str] | str | None = None
    # The stream modes to record, under the API's names.
    stream_modes: list[str] = field(default_factory=list)
    stream_subgraphs: bool = False
    # What the project's `Auth` gave for the operation's user, as JSON.
    auth_user: dict[str, Any] | None = None
    # The request's headers that the project wants in `configurable`.
    headers: dict[str, str] = field(default_factory=dict)
    # The checkpoint that a run without input continues from.
    passes_pause_at: str | None = None
    # A resume's answers to the questions that were open before an edit or a copy, by
    # `Ask.content_digest`. Each holds the action, its content, the user and who gave it.
    early_answers: dict[str, list[Any]] = field(default_factory=dict)
