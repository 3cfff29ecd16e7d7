"""Gives each call an ID that comes from its place in the graph, and keeps the attempt's records."""

import heapq
import json
import operator
import threading
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from holdover.digest import digest
from holdover.ledger.calls.records import CallRecord, Place
from holdover.tasks.endings.failures import causes
from holdover.tasks.replay.paths import is_within, parts


@dataclass(frozen=True)
class _Numbered:
    """A call, and the number that it has among the equal calls of its task's run."""

    task: str
    run: Hashable
    key: str
    number: int


class Places:
    def __init__(self, operation_id: str, recorded: Mapping[str, CallRecord]) -> None:
        self.records = dict(recorded)
        self._operation_id = operation_id
        self._lock = threading.Lock()
        self._counts: Counter[tuple[str, Hashable]] = Counter()
        self._made_in: dict[str, Hashable] = {}
        # The calls that their callers have stopped waiting for.
        self.abandoned: set[str] = set()
        # By call ID, whichever of its callers is making the call now.
        self.makers: dict[str, object] = {}
        # The calls whose errors a RetryPolicy has just caught.
        self.retried: set[str] = set()
        # The tasks that have run a graph with a saver of its own.
        self.tasks_with_own_saver: set[str] = set()
        # By the ID of a task that has no stable place: its calls, by their IDs.
        self._of_inner_task = defaultdict[str, dict[str, _Numbered]](dict)
        # By key and run: a heap of the numbers that the failed tries of such tasks have given back.
        self._given_back: dict[tuple[str, Hashable], list[int]] = {}
        # For each review in the graph that has approved a call, which call.
        self.reviews = {
            each.request["review"]: call.call_id
            for call in recorded.values()
            for each in call.rounds
            if "review" in each.request
        }
        # By a task's run: how many records it has looked at, and those that it has not made.
        self._others: dict[tuple[str, Hashable], tuple[int, list[str]]] = {}
        self._by_request = defaultdict[tuple[str, str], list[str]](list)
        self._indexed = 0
        self._raised: list[tuple[BaseException, str]] = []

    def identify(
        self,
        task: str,
        scope: str | None,
        run: Hashable,
        name: str,
        arguments: dict[str, Any],
        inner_tasks: Sequence[str] = (),
    ) -> str:
        """The call's ID.

        `run` tells one try of a node from the next, and equal calls are counted from the start in
        each.
        """
        key = digest(self._operation_id, task, scope, name, arguments)
        number = self.count(key, run)
        call_id = f"c_{digest(key, number)}"
        with self._lock:
            self._made_in[call_id] = run
            for task_id in inner_tasks:
                self._of_inner_task[task_id][call_id] = _Numbered(task, run, key, number)
        return call_id

    def recount(self, inner_task: str) -> None:
        """Lets the next try of a task that has no stable place find the calls of its last try."""
        with self._lock:
            for call_id, call in self._of_inner_task.pop(inner_task, {}).items():
                for calls in self._of_inner_task.values():
                    calls.pop(call_id, None)
                heapq.heappush(self._given_back.setdefault((call.key, call.run), []), call.number)
                self._made_in.pop(call_id, None)
                self._others.pop((call.task, call.run), None)

    def count(self, key: str, run: Hashable) -> int:
        with self._lock:
            if numbers := self._given_back.get((key, run)):
                return heapq.heappop(numbers)
            self._counts[key, run] += 1
            return self._counts[key, run]

    def has_counted(self, key: str, run: Hashable) -> bool:
        return (key, run) in self._counts

    def effects_within(self, path: str) -> list[CallRecord]:
        """The calls at or below `path` that may have had an effect."""
        records = list(self.records.values())
        return [r for r in records if is_within(r.place.task, path) and r.may_have_had_an_effect]

    def not_replayed(
        self, place: Place, run: Hashable, entered: Container[str]
    ) -> list[CallRecord]:
        """Calls with effects that this task, or one around it, has not yet come back to.

        `entered` holds the subgraphs and `@task`s that it has come to. Checkpoints cover theirs.
        """
        task, mine = place.task, parts(place.task)

        def is_back_at(call_id: str) -> bool:
            is_own = call_id in self.records and self.records[call_id].place.task == task
            return self._made_in.get(call_id) == run if is_own else call_id in self._made_in

        def is_missing(record: CallRecord) -> bool:
            if any(is_back_at(tool) for tool in record.place.within if tool not in place.within):
                # The tool around the call has been replayed, or will make the call again.
                return False
            if is_within(task, record.place.task):
                return not is_back_at(record.call_id)
            theirs = parts(record.place.task)
            fork = len(list(takewhile(bool, map(operator.eq, mine, theirs))))
            # Below a label are a graph's nodes, which need not wait for each other.
            is_started_by_a_task = not theirs[fork - 1].isdigit()
            return is_started_by_a_task and "|".join(theirs[: fork + 1]) not in entered

        with self._lock:
            seen, others = self._others.get((task, run), (0, []))
            new = list(self.records)[seen:]
            # A call that this run has made cannot go missing, so each record is checked only once.
            others = [
                call_id
                for call_id in (*others, *new)
                if is_within(theirs := self.records[call_id].place.task, mine[0])
                and not (theirs == task and is_back_at(call_id))
            ]
            self._others[task, run] = seen + len(new), others
        records = (self.records[call_id] for call_id in others)
        return [each for each in records if each.may_have_had_an_effect and is_missing(each)]

    def has_unfinished_within(self, tool: CallRecord) -> bool:
        """Whether the tool's last run made a call that has no result."""
        return any(
            tool.call_id in call.place.within
            and call.result is None
            and call.rounds[-1].token >= tool.delivered[-1].token
            for call in list(self.records.values())
        )

    def doubtful_twin(self, call: CallRecord) -> CallRecord | None:
        """An earlier identical call that may have had its effect though it did not succeed."""
        for other in self._with_the_request_of(call):
            if other.call_id in (call.call_id, *call.place.within):
                continue
            if other.result is not None:
                has_failed = bool(other.result.get("isError"))
            else:
                has_failed = other.place.checkpoint_id != call.place.checkpoint_id
            is_doubtful = has_failed or other.call_id in self.abandoned
            is_twin = (
                other.place.asked_for == call.place.asked_for or other.arguments == call.arguments
            )
            if is_doubtful and is_twin and other.may_have_had_an_effect:
                return other
        return None

    def _with_the_request_of(self, call: CallRecord) -> list[CallRecord]:
        with self._lock:
            for new in list(self.records.values())[self._indexed :]:
                self._indexed += 1
                for key in _requests(new):
                    self._by_request[key].append(new.call_id)
            found = [each for key in _requests(call) for each in self._by_request.get(key, ())]
        return [self.records[each] for each in dict.fromkeys(found)]

    def note_raised(self, error: BaseException, call_id: str) -> None:
        self._raised.append((error, call_id))

    def calls_behind(self, error: BaseException) -> set[str]:
        """The calls whose errors led to this one, and their siblings that failed the same way."""
        chain = list(causes(error, implicit=True))
        found = {call_id for raised, call_id in list(self._raised) if raised in chain}
        # LangGraph reports only the first error of a step.
        kinds = {_how_it_failed(self.records[each]) for each in found if each in self.records}
        siblings = (r for r in list(self.records.values()) if _how_it_failed(r) in kinds - {None})
        return found | {record.call_id for record in siblings}


def _requests(call: CallRecord) -> set[tuple[str, str]]:
    """The call's keys: as it was asked for, and as it was sent, where 40 and 40.0 are the same."""
    sent = json.loads(json.dumps(call.arguments), parse_int=float)
    return {(call.name, call.place.asked_for), (call.name, digest(sent))}


def _how_it_failed(call: CallRecord) -> Hashable:
    """The step and the class of exception, if a model made the call and it raised one."""
    raised = call.place.tool_call_id and call.result and call.result.get("raised")
    return (call.place.steps[-1], raised["classes"][0]) if raised else None
