"""The stored form of a state in a stream: only what has changed since the state before.

The worker and the reader each pass an attempt's states through one `States`, in the same order.
"""

import json
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Mapping

# By key of the state: its value as JSON.
Texts = Mapping[str, str]
# By key: how many characters stay at the start and at the end, and what comes between them.
Changes = Mapping[str, tuple[int, int, str]]

_MOST_SUBGRAPHS = 64


class States:
    """The latest state of each graph.

    A subgraph's first state is a change from the root graph's, whose messages it often has.
    """

    def __init__(self) -> None:
        self._root: dict[str, str] = {}
        self._subgraphs = OrderedDict[str, dict[str, str]]()

    def changes_to(self, namespace: str, texts: Texts) -> Changes:
        before = self._subgraphs.get(namespace, self._root)
        return {key: _change(before.get(key, ""), text) for key, text in texts.items()}

    def apply(self, namespace: str, changes: Changes) -> Texts:
        before = self._subgraphs.get(namespace, self._root)
        texts = {key: _changed(before.get(key, ""), *change) for key, change in changes.items()}
        if not namespace:
            self._root = before | texts
            return texts
        self._subgraphs[namespace] = before | texts
        self._subgraphs.move_to_end(namespace)
        if len(self._subgraphs) > _MOST_SUBGRAPHS:
            self._subgraphs.popitem(last=False)
        return texts


def as_object(texts: Texts) -> str:
    return f"{{{','.join(f'{json.dumps(key)}:{text}' for key, text in texts.items())}}}"


def _change(old: str, new: str) -> tuple[int, int, str]:
    if old == new:
        return len(old), 0, ""
    most = min(len(old), len(new))
    start = _longest(most, lambda length: new.startswith(old[:length]))
    end = _longest(most - start, lambda length: new.endswith(old[len(old) - length :]))
    return start, end, new[start : len(new) - end]


def _longest(most: int, is_shared: Callable[[int], bool]) -> int:
    if most and is_shared(most - 1):  # This is the usual case, in which a list has grown.
        return most if is_shared(most) else most - 1
    return bisect_left(range(1, most + 1), True, key=lambda length: not is_shared(length))


def _changed(old: str, start: int, end: int, middle: str) -> str:
    return old[:start] + middle + old[len(old) - end :]
