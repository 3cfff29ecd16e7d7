"""Names each subgraph run so that it is found again, in whatever order the runs begin.

A path is a LangGraph namespace: `node:task_id` for a task, a label for a subgraph that it runs,
and so on down, joined by `|`. LangGraph's own label is a count in order of arrival. Ours says which
tool call the run belongs to, and what was run on what input. It has only digits, as LangGraph
expects.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

from holdover.tasks.replay.fingerprints import DIGITS, fingerprint

NO_SCOPE = "0" * DIGITS


def scope_of(tool_call_id: str | None) -> str:
    return fingerprint(tool_call_id) if tool_call_id else NO_SCOPE


def parts(path: str) -> list[str]:
    return path.split("|") if path else []


def without_labels(namespace: Iterable[str]) -> list[str]:
    """The namespace as it is shown outside Holdover."""
    return [part for part in namespace if not part.isdigit()]


def task_id_of(path: str) -> str:
    return path.rpartition(":")[2]


def is_within(path: str, outer: str) -> bool:
    return not outer or path == outer or path.startswith(f"{outer}|")


def scopes(path: str) -> list[str]:
    """`parts`, with each label cut down to its tool call."""
    cut = (part[:DIGITS] if part.isdigit() else part for part in parts(path))
    return [part for part in cut if part != NO_SCOPE]


class Paths:
    def __init__(self) -> None:
        # The subgraphs, and the functional API's tasks, that this attempt has come to.
        self.entered: set[str] = set()
        self._lock = threading.Lock()
        # By task and scope, the labels of earlier runs and whether each has finished.
        self._runs: dict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
        self._counts: Counter[Hashable] = Counter()
        self._taken: set[tuple[str, Hashable, str]] = set()
        self._aliases: dict[str, str] = {}

    def remember(self, finished_by_namespace: Mapping[str, bool]) -> None:
        for namespace, finished in finished_by_namespace.items():
            task, _, label = namespace.rpartition("|")
            if label.isdigit():
                self._runs[task, label[:DIGITS]][label] = finished

    def has_unfinished(self, task: str, scope: str) -> bool:
        """Whether a subgraph that was begun there has not been left."""
        with self._lock:
            runs = [
                labels for (t, s), labels in self._runs.items() if (self.of(t), s) == (task, scope)
            ]
        return any(not finished for labels in runs for finished in labels.values())

    def label(self, task: str, scope: str, run: Hashable, what: str) -> str:
        """The label of a subgraph's run.

        `what` is its fingerprint, and equal ones are counted from the start in each `run` of the
        task.
        """
        with self._lock:
            self._counts[task, scope, run, what] += 1
            return f"{scope}{what}{self._counts[task, scope, run, what]:06}"

    def likely_self(self, task: str, run: Hashable, label: str) -> str | None:
        """The earlier run that this one is, though a date or the like has changed in its input.

        It must be the only candidate. Outside a tool call it must also be unfinished: a node that
        works through a list may well have moved on to the next item.
        """
        scope = label[:DIGITS]
        with self._lock:
            runs = dict(self._runs[task, scope])
        if label in runs or len(runs) != 1:
            return None
        ((only, finished),) = runs.items()
        is_free = (task, run, only) not in self._taken
        return only if is_free and (scope != NO_SCOPE or not finished) else None

    def take(self, task: str, run: Hashable, label: str) -> bool:
        """Claims a label for a subgraph's run. False if another run has claimed it already."""
        with self._lock:
            is_free = (task, run, label) not in self._taken
            self._taken.add((task, run, label))
            self._runs[task, label[:DIGITS]].setdefault(label, False)
        return is_free

    def enter(self, namespace: str, path: str) -> None:
        """Notes that a graph has begun.

        Its namespace differs from its path where a `checkpointer=True` subgraph has dropped the
        task IDs.
        """
        self.entered.add(path)
        if path != namespace:
            self._aliases[namespace] = path

    def stored_task_around(self, namespace: str) -> str:
        """The task's path or, in a subgraph that stores nothing, that of the task which runs it."""
        path = self.of(namespace)
        while "|" in path:
            graph, _, last = path.rpartition("|")
            is_in_stored_graph = graph in self.entered and parts(graph)[-1].isdigit()
            if not last.isdigit() and (path in self.entered or is_in_stored_graph):
                break
            path = graph
        return path

    def of(self, namespace: str) -> str:
        around = (alias for alias in list(self._aliases) if is_within(namespace, alias))
        outer = max(around, key=len, default="")
        return self._aliases.get(outer, "") + namespace[len(outer) :]
