"""What a call needs to know about a tool, wherever that tool runs."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from holdover.config import ToolConfig
from holdover.ledger.calls.records import Response, Safety

if TYPE_CHECKING:
    from holdover.tasks.attempt.services import Services


@dataclass(frozen=True)
class Request:
    """One round's request."""

    arguments: dict[str, Any]
    meta: dict[str, Any]
    state: str | None
    responses: dict[str, Any] | None
    timeout_seconds: float
    # Asked at the last moment before anything leaves.
    may_send: Callable[[], bool]
    on_send: Callable[[], None]
    # For a question that is asked during the live call: the person's answer, if there is one yet.
    reply: Callable[[dict[str, Any]], Awaitable[dict[str, Any] | None]]
    # How much is done, of how much, and the tool's words for it.
    on_progress: Callable[[float, float | None, str | None], None] = lambda *_: None


Send = Callable[[Request], Awaitable[Response]]
# A function of a `Call`, or its `module:name`.
Hook = Callable[..., Any] | str


@dataclass(frozen=True)
class Target(ABC):
    """`name` and `schema` are as the model sees them; `tool` is the server's own name for it."""

    name: str
    server: str | None
    tool: str
    description: str
    schema: dict[str, Any]
    policy: ToolConfig
    read_only_hint: bool
    idempotent_hint: bool

    @property
    def reconciler(self) -> Hook | None:
        return self.policy.reconcile

    @property
    def harmless_by_hints(self) -> bool:
        return (self.read_only_hint or self.idempotent_hint) and self.policy.repeatable is not False

    @property
    def safety(self) -> Safety:
        return Safety(
            read_only=self.read_only_hint and self.harmless_by_hints,
            repeatable=self.harmless_by_hints or self.policy.repeatable is True,
            idempotency_argument=self.policy.idempotency_argument,
        )

    @abstractmethod
    def connect(self, services: "Services", user: str | None) -> AbstractAsyncContextManager[Send]:
        """Get ready to send, so that a failure to connect leaves no doubt. Raises Halted."""

    @abstractmethod
    async def current_safety(self, services: "Services", user: str | None) -> Safety:
        """`safety`, from the server's word at this moment. Raises Halted."""
