"""A local tool while its function runs, as the calls and subgraphs inside it see it."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from holdover.tasks.replay.paths import scope_of


@dataclass(eq=False)
class RunningTool:
    call_id: str
    task: str
    # What the things inside it are filed under. A replay skips a finished tool, so they must not
    # be counted among the node's own.
    scope: str | None
    outer: "RunningTool | None"
    # A call of its own was halted by something other than a question.
    has_met_trouble: bool = False
    # Something inside it was halted, so what it returns is no result.
    is_halted: bool = False
    # Its caller has stopped waiting for it.
    is_abandoned: bool = False
    # A node may leave a call on a thread behind. The attempt waits until that call has begun.
    is_yet_to_begin: bool = False
    open_subgraphs: int = 0
    subgraph_errors: list[BaseException] = field(default_factory=list)
    # Cancels its function, if that is async. For use on any thread.
    cancel: Callable[[], object] = lambda: None

    @property
    def path(self) -> str:
        return f"{self.task}|{scope_of(self.scope)}"

    def outwards(self) -> Iterator["RunningTool"]:
        tool: RunningTool | None = self
        while tool:
            yield tool
            tool = tool.outer

    def halt(self) -> None:
        for tool in self.outwards():
            tool.is_halted = True


running_tool: ContextVar[RunningTool | None] = ContextVar("holdover_tool", default=None)
