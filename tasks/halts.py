"""Remembers where the graph was halted, so that code which swallows the exception gains nothing.

A task is named by its namespace: `node:task_id`, after those of the tasks that it runs within,
joined by `|`. A graph's namespace is that of the task which runs it, and the root's is empty.
"""

from holdover.tasks.endings import Halt


class Halts:
    def __init__(self) -> None:
        self.reasons: list[Halt] = []
        self._paths: list[list[str]] = []
        self._told: list[list[str]] = []

    def add(self, task: str, halt: Halt) -> None:
        self.reasons.append(halt)
        self._paths.append(_path(task))

    def tell(self, task: str) -> None:
        """The task is about to get the exception. What it does from now on is a reaction to it."""
        self._told.append(_path(task))

    def spoils_task(self, task_id: str) -> bool:
        """Whether this task, or one within it, was halted."""
        return any(part.endswith(f":{task_id}") for path in self._paths for part in path)

    def spoils_graph(self, namespace: str) -> bool:
        """Whether a task in this graph was halted, so that its step must not be stored as done."""
        graph = _path(namespace)
        return any(path[: len(graph)] == graph for path in self._paths)

    def has_told(self, task: str) -> bool:
        """Whether the exception was raised in this task, in one around it or in one within it."""
        mine = _path(task)
        return any(path[: len(mine)] == mine[: len(path)] for path in self._told)


def _path(namespace: str) -> list[str]:
    return namespace.split("|") if namespace else []
