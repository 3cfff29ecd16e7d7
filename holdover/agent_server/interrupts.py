"""An operation's questions as interrupts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from holdover.digest import digest
from holdover.ledger.agent_server import resuming
from holdover.ledger.agent_server.records import Run
from holdover.ledger.agent_server.resuming import Asked
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Question


@dataclass(frozen=True)
class Interrupt:
    """One `interrupt()`, which may ask about several calls, or one of Holdover's questions."""

    # The ID stays the same when an expired question is asked again.
    id: str
    asked: Sequence[Asked]

    @property
    def task(self) -> str:
        return self.asked[0].ask.task

    @property
    def is_open(self) -> bool:
        return any(each.is_open for each in self.asked)

    @property
    def value(self) -> Any:
        first = self.asked[0]
        return first.ask.interrupt["value"] if first.ask.interrupt else _described(first.question)

    def as_json(self) -> dict[str, Any]:
        schema = (self.asked[0].ask.interrupt or {}).get("response_schema")
        return {"value": self.value, "id": self.id} | (
            {"response_schema": schema} if schema else {}
        )


def open_on(tx: Transaction, operation_id: str) -> list[Interrupt]:
    """Return an operation's open interrupts. A static breakpoint does not count as one."""
    return [each for each in of_step(tx, operation_id) if each.is_open]


def of_step(tx: Transaction, operation_id: str) -> list[Interrupt]:
    """Return the open interrupts, and the answered ones of the same step."""
    return _grouped(resuming.asked_by(tx, operation_id))


def at_end_of(tx: Transaction, run: Run) -> list[Interrupt]:
    """Return the interrupts at which a run stopped, even if they have been answered since."""
    return _grouped(resuming.open_at_end_of(tx, run))


def _grouped(given: Sequence[Asked]) -> list[Interrupt]:
    asked = [each for each in given if not each.ask.is_pause]
    # The keys of one `interrupt()` differ only in the number that they end in.
    calls = {each.ask.key.rpartition("/")[0] for each in asked if each.ask.interrupt}
    groups = defaultdict[str, dict[int, Asked]](dict)
    for each in asked:
        call, _, number = each.ask.key.rpartition("/")
        name, place = (call, int(number)) if call in calls else (each.ask.key, 0)
        groups[name][place] = each
    return [
        Interrupt(digest(name), [group[place] for place in sorted(group)])
        for name, group in groups.items()
    ]


def _described(question: Question) -> dict[str, Any]:
    if question.request_type == "approval":
        name = question.tool or "go_on"
        review: dict[str, Any] = {"action_name": name, "allowed_decisions": ["approve", "reject"]}
        if question.schema:
            review |= {"allowed_decisions": ["approve", "edit", "reject"]}
            review |= {"args_schema": question.schema}
        request = {"name": name, "args": question.arguments, "description": question.message}
        return {"action_requests": [request], "review_configs": [review]}
    shown = ("message", "actions", "schema", "url", "tool", "arguments", "question_id")
    given = {name: getattr(question, name) for name in shown}
    return {"type": question.request_type} | {name: value for name, value in given.items() if value}
