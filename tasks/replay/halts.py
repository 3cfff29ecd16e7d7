"""Remembers where the graph was halted, so that code which swallows the exception gains nothing."""

from dataclasses import replace

from holdover.tasks.endings.kinds import Halt, Park
from holdover.tasks.replay.paths import parts, scopes, task_id_of

# Calls that a task starts together arrive within moments of each other, but in any order.
SIBLINGS_START_WITHIN_SECONDS = 0.05


class Halts:
    """Tasks and graphs are named by their paths. The root graph's is empty."""

    def __init__(self) -> None:
        self.reasons: list[Halt] = []
        # These are sets, as thousands of branches may be halted, and each asks about itself.
        self._task_ids: set[str] = set()
        self._graphs: set[str] = set()
        self._told: set[tuple[str, ...]] = set()
        self._told_within: set[tuple[str, ...]] = set()

    def add(self, path: str, halt: Halt) -> None:
        if isinstance(halt, Park):
            halt = replace(halt, asks=[replace(ask, task=path) for ask in halt.asks])
        self.reasons.append(halt)
        steps = parts(path)
        self._graphs.update("|".join(steps[:length]) for length in range(len(steps) + 1))
        self._task_ids.update(task_id_of(part) for part in steps if ":" in part)

    def tell(self, path: str) -> None:
        """Notes that the code at `path` is about to get the exception, and may react to it."""
        told = tuple(scopes(path))
        self._told.add(told)
        self._told_within.update(told[:length] for length in range(len(told) + 1))

    def spoils_task(self, task_id: str) -> bool:
        """Whether this task, or one within it, was halted."""
        return task_id in self._task_ids

    def spoils_graph(self, graph: str) -> bool:
        """Whether a task in this graph was halted, so that its step must not be stored as done."""
        return graph in self._graphs

    def has_told(self, path: str, within: str = "") -> bool:
        """Whether the exception was raised there, around it or within it: not just beside it.

        What was raised outside `within` does not count.
        """
        mine, outer = tuple(scopes(path)), tuple(scopes(within))
        if mine[: len(outer)] != outer[: len(mine)]:
            return False
        around = (mine[:length] for length in range(len(outer), len(mine)))
        return max(mine, outer, key=len) in self._told_within or not self._told.isdisjoint(around)
