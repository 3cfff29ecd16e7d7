"""Remembers where the graph was halted, so that code which swallows the exception gains nothing."""

from dataclasses import replace

from holdover.tasks.endings.kinds import Halt, Park
from holdover.tasks.replay.paths import is_within, parts, scopes

# Calls that a task starts together arrive within moments of each other, but in any order.
SIBLINGS_START_WITHIN_SECONDS = 0.05


class Halts:
    """Tasks and graphs are named by their paths. The root graph's is empty."""

    def __init__(self) -> None:
        self.reasons: list[Halt] = []
        self._paths: list[str] = []
        self._told: list[list[str]] = []

    def add(self, path: str, halt: Halt) -> None:
        if isinstance(halt, Park):
            halt = replace(halt, asks=[replace(ask, task=path) for ask in halt.asks])
        self.reasons.append(halt)
        self._paths.append(path)

    def tell(self, path: str) -> None:
        """The code there is about to get the exception. What it does next is a reaction to it."""
        self._told.append(scopes(path))

    def spoils_task(self, task_id: str) -> bool:
        """Whether this task, or one within it, was halted."""
        return any(part.endswith(f":{task_id}") for path in self._paths for part in parts(path))

    def spoils_graph(self, graph: str) -> bool:
        """Whether a task in this graph was halted, so that its step must not be stored as done."""
        return any(is_within(path, graph) for path in self._paths)

    def has_told(self, path: str, within: str = "") -> bool:
        """Whether the exception was raised there, around it or within it: not just beside it.

        What was raised outside `within` does not count.
        """
        mine, outer = scopes(path), scopes(within)
        return any(
            told[: len(mine)] == mine[: len(told)] and told[: len(outer)] == outer
            for told in self._told
        )
