"""What a test hands to `run_agent`, and what it gets back."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from holdover.records import Event, Operation, Question


@dataclass(frozen=True)
class ToolCall:
    """A tool call that a scripted model asks for, or that a job has sent.

    Attributes:
        tool: The name that the model sees, such as `shop__place_order`.
        arguments: The call's arguments.
    """

    tool: str
    arguments: dict[str, Any]


def tool_call(tool: str, /, **arguments: Any) -> ToolCall:
    """Make a scripted model's turn that calls `tool`. A list of these makes parallel calls."""
    return ToolCall(tool, arguments)


@dataclass(frozen=True)
class Run:
    """What `run_agent` returns.

    Attributes:
        operation: The job, as it was at the end.
        history: The job's events.
        questions: Every question that the job or a child asked, answered or not.
        sent: Every request to a tool, counted as it left the worker and not from the ledger.
        tools: The names of the agents' tools.
        children: The job's descendants, in the order in which they were started.
        skipped: How far the clock was moved forward, to skip sleeps, timeouts and backoffs.
    """

    operation: Operation
    history: list[Event]
    questions: list[Question]
    sent: list[ToolCall]
    tools: frozenset[str]
    children: list[Operation] = field(default_factory=list)
    skipped: timedelta = timedelta()

    def sends(self, tool: str) -> int:
        """Return how many requests were sent to `tool`. An unknown name fails the test."""
        if tool not in self.tools:  # A typo would make `sends(...) <= 1` true for ever.
            raise AssertionError(f"The agent has no tool {tool!r}. It has: {sorted(self.tools)}")
        return sum(each.tool == tool for each in self.sent)
