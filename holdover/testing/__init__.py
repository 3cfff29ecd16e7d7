"""For your own tests: run an agent in process, with a scripted model and a crash of your choice.

pytest finds the `run_agent` fixture by itself.
"""

from holdover.tasks.attempt.fault_points import AT_A_WAIT, Boundary
from holdover.testing.script import Run, ToolCall, tool_call

BOUNDARIES = [boundary.value for boundary in Boundary if boundary not in AT_A_WAIT]
"""The five values of `crash` that kill the worker around a tool call or a question."""
WAIT_BOUNDARIES = [boundary.value for boundary in AT_A_WAIT]
"""The three values of `crash` that kill the worker around a wait."""

__all__ = ["BOUNDARIES", "WAIT_BOUNDARIES", "Run", "ToolCall", "tool_call"]
