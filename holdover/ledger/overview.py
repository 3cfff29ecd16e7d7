"""The last day in figures, for the operators' overview."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Integer, Select, case, cast, extract, func, select

from holdover.ledger.sql.tables import answers, attempts, operations, questions
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Status

HOURS = 24
_JULIAN_DAY_OF_1970 = 2440587.5


@dataclass(frozen=True)
class Ended:
    """One agent's operations that ended alike within one hour."""

    hour: int
    agent: str
    status: Status
    count: int
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Waits:
    mean_seconds: float
    longest_seconds: float


@dataclass(frozen=True)
class Day:
    # The beginning of hour 0. The last hour is the present one.
    since: datetime
    ended: list[Ended]
    # By agent: from when a job could start to its first attempt, and from a question to its answer.
    waits_for_a_worker: dict[str, Waits]
    waits_for_an_answer: dict[str, Waits]
    unfinished: dict[Status, int]


def last_day(tx: Transaction) -> Day:
    """Return the figures, reading only operations that changed in that time or are unfinished."""
    since = tx.now.replace(minute=0, second=0, microsecond=0) - timedelta(hours=HOURS - 1)
    is_recent = operations.c.updated_at >= since
    # Without an expression, SQLite would walk all operations in the order of their agents.
    agent = operations.c.agent.concat("").label("of")
    hours = (_seconds(tx, operations.c.updated_at) - since.timestamp()) / 3600
    hour = cast(hours if _is_sqlite(tx) else func.floor(hours), Integer).label("hour")
    status = operations.c.status.concat("").label("how")
    tokens = map(func.sum, operations.c["input_tokens", "output_tokens"])
    ended = select(hour, agent, status, func.count(), *tokens).where(is_recent)
    start_at, created_at = operations.c["start_at", "created_at"]
    could_start = case((start_at > created_at, start_at), else_=created_at)
    started = select(agent).join(attempts).where(is_recent, attempts.c.token == 1)
    answered = select(agent).select_from(operations.join(questions).join(answers)).where(is_recent)
    unfinished = select(operations.c.status, func.count()).where(
        operations.c.status.in_([each for each in Status if not each.finished])
    )
    return Day(
        since,
        [
            Ended(min(max(at, 0), HOURS - 1), name, Status(how), count, int(read), int(written))
            for at, name, how, count, read, written in tx.execute(
                ended.group_by("hour", "of", "how")
            )
            if Status(how).finished
        ],
        _waits(tx, started, could_start, attempts.c.started_at, since),
        _waits(tx, answered, questions.c.asked_at, answers.c.answered_at, since),
        {
            Status(name): count
            for name, count in tx.execute(unfinished.group_by(operations.c.status))
        },
    )


def _waits(
    tx: Transaction,
    agents: Select[*tuple[Any, ...]],
    began: ColumnElement[Any],
    ended: ColumnElement[Any],
    since: datetime,
) -> dict[str, Waits]:
    seconds = _seconds(tx, ended) - _seconds(tx, began)
    found = agents.add_columns(func.avg(seconds), func.max(seconds)).where(ended >= since)
    rows = tx.execute(found.group_by("of"))
    return {name: Waits(max(float(mean), 0), max(float(most), 0)) for name, mean, most in rows}


def _seconds(tx: Transaction, moment: ColumnElement[Any]) -> ColumnElement[Any]:
    if _is_sqlite(tx):
        return (func.julianday(moment) - _JULIAN_DAY_OF_1970) * 86400
    return extract("epoch", moment)


def _is_sqlite(tx: Transaction) -> bool:
    return tx.connection.dialect.name == "sqlite"
