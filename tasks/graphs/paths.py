"""Names each subgraph run so that it is found again, in whatever order the runs begin.

A path is a LangGraph namespace: `node:task_id` for a task, a label for a subgraph that it runs,
and so on down, joined by `|`. LangGraph's own label is a count in order of arrival. Ours says which
tool call the run belongs to, which of that call's runs it is, and what its input was. It has only
digits, as LangGraph expects.
"""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable
from hashlib import sha256

_SCOPE_DIGITS, _ORDER_DIGITS, _INPUT_DIGITS = 12, 6, 12
NO_SCOPE = "0" * _SCOPE_DIGITS


class Swapped(Exception):
    """A run has been given the checkpoints of another, which has now turned up."""


def scope_of(tool_call_id: str | None) -> str:
    return _digits(tool_call_id.encode(errors="replace")) if tool_call_id else NO_SCOPE


def parts(path: str) -> list[str]:
    return path.split("|") if path else []


def is_within(path: str, outer: str) -> bool:
    return not outer or path == outer or path.startswith(f"{outer}|")


def scopes(path: str) -> list[str]:
    """`parts`, with each label cut down to its tool call."""
    cut = (part[:_SCOPE_DIGITS] if part.isdigit() else part for part in parts(path))
    return [part for part in cut if part != NO_SCOPE]


class Paths:
    def __init__(self) -> None:
        self.entered: set[str] = set()
        self._lock = threading.Lock()
        self._labels: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._taken: dict[tuple[str, Hashable], dict[str, str]] = defaultdict(dict)
        self._aliases: dict[str, str] = {}

    def remember(self, namespaces: Iterable[str]) -> None:
        """These have checkpoints from earlier attempts."""
        for namespace in sorted(namespaces):
            task, _, label = namespace.rpartition("|")
            if label.isdigit():
                self._labels[task, label[:_SCOPE_DIGITS]].append(label)

    def is_contested(self, task: str, scope: str, run: Hashable, graph_input: bytes) -> bool:
        """Whether `label` would give that of a run with other input, which may yet turn up."""
        with self._lock:
            free = [
                each for each in self._labels[task, scope] if each not in self._taken[task, run]
            ]
        return bool(free) and not any(each.endswith(_digits(graph_input)) for each in free)

    def label(self, task: str, scope: str, run: Hashable, graph_input: bytes) -> str:
        """The label of the earlier run with this input. Failing that, of the next earlier run."""
        mine = _digits(graph_input)
        with self._lock:
            known, taken = self._labels[task, scope], self._taken[task, run]
            free = [label for label in known if label not in taken]
            same = [label for label in free if label.endswith(mine)]
            usurped = (each.endswith(mine) and taken.get(each, mine) != mine for each in known)
            if not same and any(usurped):
                raise Swapped
            if not free:
                known.append(f"{scope}{len(known):0{_ORDER_DIGITS}}{mine}")
            label = (same or free or known[-1:])[0]
            taken[label] = mine
        return label

    def enter(self, namespace: str, path: str) -> None:
        """They differ where a `checkpointer=True` subgraph has dropped the task IDs."""
        self.entered.add(path)
        if path != namespace:
            self._aliases[namespace] = path

    def of(self, namespace: str) -> str:
        outer = max(
            (a for a in list(self._aliases) if is_within(namespace, a)), key=len, default=""
        )
        return self._aliases.get(outer, "") + namespace[len(outer) :]


def _digits(data: bytes) -> str:
    return f"{int.from_bytes(sha256(data).digest()[:8]) % 10**_INPUT_DIGITS:0{_INPUT_DIGITS}}"
