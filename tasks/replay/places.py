"""Gives each call an ID that comes from its place in the graph, and keeps the attempt's records."""

import operator
import threading
from collections import Counter
from collections.abc import Container, Hashable, Mapping
from itertools import takewhile
from typing import Any

from holdover.digest import digest
from holdover.ledger.calls.records import CallRecord, Place
from holdover.tasks.replay.paths import is_within, parts


class Places:
    def __init__(self, operation_id: str, recorded: Mapping[str, CallRecord]) -> None:
        self.records = dict(recorded)
        self._operation_id = operation_id
        self._lock = threading.Lock()
        self._counts: Counter[tuple[str, Hashable]] = Counter()
        self._made_in: dict[str, Hashable] = {}

    def identify(self, place: Place, run: Hashable, name: str, arguments: dict[str, Any]) -> str:
        """`run` tells one try of a node from the next. Equal calls are counted anew in each."""
        key = digest(self._operation_id, place.task, place.tool_call_id, name, arguments)
        call_id = f"c_{digest(key, self.count(key, run))}"
        self._made_in[call_id] = run
        return call_id

    def count(self, key: str, run: Hashable) -> int:
        with self._lock:
            self._counts[key, run] += 1
            return self._counts[key, run]

    def has_counted(self, key: str, run: Hashable) -> bool:
        return (key, run) in self._counts

    def effects_within(self, path: str) -> list[CallRecord]:
        """The calls there that may have had an effect."""
        records = list(self.records.values())
        return [r for r in records if is_within(r.place.task, path) and r.may_have_had_an_effect]

    def not_replayed(self, task: str, run: Hashable, entered: Container[str]) -> list[CallRecord]:
        """Calls with effects that this task, or one around it, has not yet come back to.

        `entered` holds the subgraphs and `@task`s that it has come to. Checkpoints cover theirs.
        """
        mine = parts(task)

        def is_missing(record: CallRecord) -> bool:
            if record.place.task == task:
                return self._made_in.get(record.call_id) != run
            if is_within(task, record.place.task):
                return record.call_id not in self._made_in
            theirs = parts(record.place.task)
            fork = len(list(takewhile(bool, map(operator.eq, mine, theirs))))
            # Below a label are a graph's nodes, which need not wait for each other.
            is_started_by_a_task = not theirs[fork - 1].isdigit()
            return is_started_by_a_task and "|".join(theirs[: fork + 1]) not in entered

        return list(filter(is_missing, self.effects_within(mine[0])))

    def doubtful_twin(self, call: CallRecord) -> CallRecord | None:
        """An earlier identical call that may have had its effect though it did not succeed."""
        for other in list(self.records.values()):
            if other.name != call.name or other.call_id == call.call_id:
                continue
            failed = other.result is not None and other.result.get("isError")
            abandoned = other.is_unknown and other.place.checkpoint_id != call.place.checkpoint_id
            doubtful = (failed or abandoned) and other.may_have_had_an_effect
            if doubtful and other.arguments == call.arguments:
                return other
        return None
