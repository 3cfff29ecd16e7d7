"""The job on a scratch ledger and its children, and the signals that are scripted for them."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from holdover.errors import InvalidInput
from holdover.input_checks import check_name, check_value
from holdover.ledger import views
from holdover.ledger.connection.database import Database
from holdover.ledger.requests import signals
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Operation, Question, Status, Wait


@dataclass(frozen=True)
class Family:
    # The job, and then its descendants in the order in which they were started.
    members: list[Operation]
    now: datetime

    @classmethod
    def read(cls, tx: Transaction, operation_id: str) -> Self:
        """Reads every operation, which is cheap because a scratch ledger has so few."""
        members: dict[str, Operation] = {}
        for each in reversed(views.newest_operations(tx, limit=sys.maxsize)):
            if each.operation_id == operation_id or each.parent in members:
                members[each.operation_id] = each
        return cls(list(members.values()), tx.now)

    @property
    def job(self) -> Operation:
        return self.members[0]

    @property
    def questions(self) -> list[Question]:
        return [question for each in self.members for question in each.questions]

    def having(self, *statuses: Status) -> list[Operation]:
        return [each for each in self.members if each.status in statuses]

    def waits(self) -> Iterator[tuple[Operation, Wait]]:
        """The waits that can wake their job. A job with an open question is not woken."""
        for each in self.having(Status.SUSPENDED):
            yield from ((each, wait) for wait in each.waiting_for)

    @property
    def earliest_end(self) -> datetime | None:
        return min((wait.until for _, wait in self.waits() if wait.until), default=None)

    @property
    def awaits_a_task(self) -> bool:
        """Whether a job waits for a server's task, whose time cannot be skipped."""
        return any(wait.kind == "task" for _, wait in self.waits())

    def why_it_is_stuck(self) -> str:
        return " ".join(
            dict.fromkeys(
                f"The agent {each.agent!r} waits for the signal {wait.name!r} with no timeout, "
                "and none is left to send."
                for each, wait in self.waits()
                if wait.kind == "signal"
            )
        )


class Signals:
    """Scripted signals. Each is sent when a job waits for its name."""

    def __init__(self, script: Mapping[str, Sequence[Any]]) -> None:
        for name, data in script.items():
            check_name("signal's name", name)
            if not isinstance(data, list | tuple):
                raise InvalidInput(f"Give the signal {name!r} a list, with one item for each send.")
            check_value("signal's data", list(data))
        self._script = script
        # The operation ID and the name of each signal that has been sent.
        self.sent: list[tuple[str, str]] = []

    def send_one(self, database: Database, family: Family) -> bool:
        """Sends the next signal that a job waits for. False if there is none."""
        used = Counter(name for _, name in self.sent)
        for operation, wait in family.waits():
            name = wait.name or ""
            if wait.kind == "signal" and used[name] < len(self._script.get(name, ())):
                data = self._script[name][used[name]]
                database.write(signals.send, operation.operation_id, name, data, None, None)
                self.sent.append((operation.operation_id, name))
                return True
        return False

    def never_awaited(self) -> list[str]:
        awaited = {name for _, name in self.sent}
        return [name for name, data in self._script.items() if data and name not in awaited]
