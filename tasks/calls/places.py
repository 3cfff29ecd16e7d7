"""Gives each call an ID that comes from its place in the graph, and keeps the attempt's records."""

import threading
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

from holdover.digest import digest
from holdover.ledger.call_records import CallRecord, Place


class Places:
    def __init__(self, operation_id: str, recorded: Mapping[str, CallRecord]) -> None:
        self.records = dict(recorded)
        self._operation_id = operation_id
        self._lock = threading.Lock()
        self._counts: Counter[tuple[str, Hashable]] = Counter()
        self._made: set[tuple[str, Hashable]] = set()

    def identify(self, place: Place, run: Hashable, name: str, arguments: dict[str, Any]) -> str:
        """`run` tells one try of a node from the next. Equal calls are counted anew in each."""
        key = digest(self._operation_id, place.task, place.tool_call_id, name, arguments)
        with self._lock:
            self._counts[key, run] += 1
            call_id = f"c_{digest(key, self._counts[key, run])}"
            self._made.add((call_id, run))
        return call_id

    def not_replayed(self, task: str, run: Hashable) -> list[CallRecord]:
        """The task's calls that may have had an effect, and that this try has not made again."""
        return [
            record
            for record in list(self.records.values())
            if record.place.task == task
            and (record.call_id, run) not in self._made
            and record.may_have_had_an_effect
        ]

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
