"""A local tool while its function runs, as the calls and subgraphs inside it see it."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from holdover.tasks.replay.paths import scope_of


@dataclass(eq=False)
class RunningTool:
    call_id: str
    task: str
    # The scope that the calls and subgraphs inside the tool are filed under. A replay skips a
    # finished tool, so they must not be counted among the node's own.
    scope: str | None
    outer: "RunningTool | None"
    # A call that the tool made itself was halted by something other than a question.
    has_met_trouble: bool = False
    # Something inside the tool was halted, so what the tool returns is no result.
    is_halted: bool = False
    # The tool's caller has stopped waiting for it.
    is_abandoned: bool = False
    # A node may leave a call on a thread behind. The attempt waits until that call has begun.
    is_yet_to_begin: bool = False
    open_subgraphs: int = 0
    subgraph_errors: list[BaseException] = field(default_factory=list)
    # Cancels the tool's function, if that is async. Any thread may call it.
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
