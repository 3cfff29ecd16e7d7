"""What a test hands to `run_agent`, and what it gets back."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from holdover.records import Event, Operation, Question


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: dict[str, Any]


def tool_call(tool: str, /, **arguments: Any) -> ToolCall:
    """A model's turn in which it calls `server__tool`. A list of them is made in parallel."""
    return ToolCall(tool, arguments)


@dataclass(frozen=True)
class Run:
    operation: Operation
    history: list[Event]
    # Every question that the job or a child asked, answered or not.
    questions: list[Question]
    # Every request that left for a tool, counted as it left and not from the ledger.
    sent: list[ToolCall]
    tools: frozenset[str]
    # All the jobs below it, in the order in which they were started.
    children: list[Operation] = field(default_factory=list)
    # How far the clock was put forward, over sleeps, timeouts and backoffs.
    skipped: timedelta = timedelta()

    def sends(self, tool: str) -> int:
        """How many requests left for `server__tool`."""
        if tool not in self.tools:  # A typo would make `sends(...) <= 1` true for ever.
            raise AssertionError(f"The agent has no tool {tool!r}. It has: {sorted(self.tools)}")
        return sum(each.tool == tool for each in self.sent)
