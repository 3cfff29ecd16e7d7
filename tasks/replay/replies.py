"""Keeps a model's reply once something depends on it, and gives it again when the code runs anew.

A reply is found by its prompt, or else by its order among replies that did not overlap.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from typing import Any

import ormsgpack

from holdover.tasks.replay.fingerprints import fingerprint
from holdover.tasks.replay.paths import parts, task_id_of


@dataclass(eq=False)
class _Kept:
    """A kept reply. It is stored as a list, so new fields go last and have defaults."""

    row: int
    task: str
    scope: str | None
    model: str
    # A stream and a whole reply cannot stand in for each other.
    kind: str
    prompt: str
    number: int
    replies_before: int
    is_overlapped: bool
    body: bytes


@dataclass(eq=False)
class _Series:
    """The model calls of one try of a node, or of a tool in it."""

    run: Hashable
    calls: int = 0
    replies: int = 0
    running: set["ModelCall"] = field(default_factory=set)
    given_again: set[_Kept] = field(default_factory=set)
    # The replies that were given to another model than their own. A fallback may still ask for
    # them.
    lent: set[_Kept] = field(default_factory=set)
    # The kept replies on which only reads have depended so far.
    loose: list[_Kept] = field(default_factory=list)
    unkept: list["ModelCall"] = field(default_factory=list)


@dataclass(eq=False)
class ModelCall:
    task: str
    scope: str | None
    model: str
    kind: str
    asked: Any
    series: _Series
    number: int
    replies_before: int
    is_overlapped: bool
    # The reply of an earlier run, if there is one. The model is then not called.
    kept: bytes | None = None
    serialize: Callable[[], bytes | None] = lambda: None

    @cached_property
    def prompt(self) -> str:
        """The prompt's fingerprint.

        It is lazy, as its cost grows with the conversation and most replies never need it.
        """
        return fingerprint(self.model, self.asked)


class Replies:
    """The model calls and kept replies of one attempt. Any thread may use it."""

    def __init__(self, stored: Sequence[bytes], store: Callable[[int, bytes], object]) -> None:
        self._store = store
        self._count = 0
        self._lock = threading.Lock()
        self._kept: dict[tuple[str, str | None], list[_Kept]] = defaultdict(list)
        # By the ID of the task, and then by scope.
        self._series: dict[str, dict[str | None, _Series]] = defaultdict(dict)
        for row in stored:
            kept = _Kept(*ormsgpack.unpackb(row))
            self._kept[kept.task, kept.scope].append(kept)
            self._count = max(self._count, kept.row)

    def begin(
        self, task: str, scope: str | None, run: Hashable, model: str, kind: str, asked: Any
    ) -> ModelCall:
        with self._lock:
            by_scope = self._series[task_id_of(task)]
            if any(series.run != run for series in by_scope.values()):
                by_scope.clear()
            series = by_scope.setdefault(scope, _Series(run))
            call = ModelCall(
                task,
                scope,
                model,
                kind,
                asked,
                series,
                series.calls,
                series.replies,
                bool(series.running),
            )
            series.calls += 1
            if kept := self._find(call):
                series.replies += kept not in series.lent
                (series.given_again if kept.model == model else series.lent).add(kept)
                series.loose.append(kept)
                call.kept = kept.body
                return call
            for other in series.running:
                other.is_overlapped = True
            series.running.add(call)
            return call

    def end(self, call: ModelCall, serialize: Callable[[], bytes | None] | None) -> None:
        """`serialize` gives the reply's stored form. It is None if the call has failed."""
        with self._lock:
            call.series.running.discard(call)
            if serialize:
                call.serialize = serialize
                call.series.replies += 1
                call.series.unkept.append(call)

    def keep(self, task: str, *, only_reads: bool = False) -> None:
        """Stores the replies of `task` and of the tasks around it, as something that may depend on
        them begins.
        """
        if not self._series:
            return
        with self._lock:
            for part in parts(task):
                for series in self._series.get(task_id_of(part), {}).values():
                    while series.unkept:
                        self._keep(series.unkept.pop(0))
                    if not only_reads:
                        series.loose.clear()

    def is_kept(self, task: str, scope: str | None, number: int, replies_before: int) -> bool:
        with self._lock:
            kept = self._kept.get((task, scope), ())
            return any((k.number, k.replies_before) == (number, replies_before) for k in kept)

    def drop_loose(self, task: str) -> list[int]:
        """Forgets the task's replies on which only reads depend, and gives their rows."""
        with self._lock:
            everywhere = self._series.get(task_id_of(task), {}).values()
            loose = {kept for series in everywhere for kept in series.loose}
            for kept in loose:
                self._kept[kept.task, kept.scope].remove(kept)
            for series in everywhere:
                series.loose.clear()
        return [kept.row for kept in loose]

    def forget_task(self, task_id: str) -> None:
        with self._lock:
            for series in self._series.pop(task_id, {}).values():
                # A series and its calls refer to each other, and they hold a conversation.
                series.unkept.clear()

    def forget_tool(self, task: str, scope: str) -> None:
        with self._lock:
            self._series.get(task_id_of(task), {}).pop(scope, None)

    def _keep(self, call: ModelCall) -> None:
        if (body := call.serialize()) is None:
            return
        order = call.number, call.replies_before, call.is_overlapped
        self._count += 1
        kept = _Kept(
            self._count, call.task, call.scope, call.model, call.kind, call.prompt, *order, body
        )
        self._kept[call.task, call.scope].append(kept)
        call.series.given_again.add(kept)
        call.series.loose.append(kept)
        self._store(self._count, ormsgpack.packb(astuple(kept)))

    def _find(self, call: ModelCall) -> _Kept | None:
        free = [
            kept
            for kept in self._kept.get((call.task, call.scope), ())
            if kept.kind == call.kind and kept not in call.series.given_again
        ]
        found = [kept for kept in free if kept.prompt == call.prompt] or [
            kept
            for kept in free
            if kept.replies_before == call.replies_before
            and not (kept.is_overlapped or call.is_overlapped)
        ]
        return min(found, key=lambda kept: kept.number, default=None)
