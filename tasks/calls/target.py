"""What a call needs to know about a tool, wherever that tool runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from holdover.config import ToolConfig
from holdover.ledger.calls.records import Safety

# A function of a `Call`, or its `module:name`.
Hook = Callable[..., Any] | str


@dataclass(frozen=True)
class Target:
    """`name` and `schema` are as the model sees them; `tool` is the server's own name for it."""

    name: str
    # None for a local tool.
    server: str | None
    tool: str
    policy: ToolConfig
    read_only_hint: bool = False
    idempotent_hint: bool = False
    reconciler: Hook | None = None
    description: str = ""
    # A local tool's schema is slow to make, and only a question needs it.
    make_schema: Callable[[], dict[str, Any]] = dict
    # The lines of config that would mark the tool as safe to repeat.
    mark_safe: str = ""

    @property
    def schema(self) -> dict[str, Any]:
        return self.make_schema()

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
