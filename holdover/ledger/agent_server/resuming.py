"""Lets a parked operation go on with the answers that a run brings, which may be only some."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, select

from holdover.errors import Conflict
from holdover.ledger import lifecycle
from holdover.ledger.agent_server.records import Run
from holdover.ledger.questions import answers, asking
from holdover.ledger.questions.asks import Ask
from holdover.ledger.sql.tables import questions
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.records import Question, Status

NOTHING_TO_RESUME = (
    "The thread has no interrupt that waits for this answer. It may have been answered already: "
    "read the thread's state."
)


@dataclass(frozen=True)
class Reply:
    """An answer that has been checked against its question."""

    question: Question
    action: str
    content: dict[str, Any]


@dataclass(frozen=True)
class Asked:
    question: Question
    ask: Ask
    is_open: bool


def asked_by(tx: Transaction, operation_id: str) -> list[Asked]:
    """Its open questions, and all that it asked at their checkpoint and has had an answer to."""
    theirs = questions.c.operation_id == operation_id
    open_at = select(questions.c.checkpoint_id).where(theirs, asking.HAPPENS_TO_BE_OPEN)
    is_beside_them = (questions.c.status.concat("") == "answered") & questions.c.checkpoint_id.in_(
        open_at.correlate(None)
    )
    return _asked(tx, theirs & (asking.HAPPENS_TO_BE_OPEN | is_beside_them))


def asked_in(tx: Transaction, run: Run) -> list[Asked]:
    within = questions.c.number.between(run.after_event + 1, run.last_event)
    return _asked(tx, (questions.c.operation_id == run.operation_id) & within)


def _asked(tx: Transaction, which: ColumnElement[bool]) -> list[Asked]:
    found = asking.WITH_THEIR_OPERATIONS.where(which)
    latest = {row.key: row for row in tx.execute(found.order_by(questions.c.number))}
    return [
        Asked(asking.to_question(row), Ask(**row.ask), row.status == "open")
        for row in latest.values()
    ]


def asker_on(tx: Transaction, thread: str) -> str | None:
    """Only the first of a thread's unfinished operations can have a question open."""
    first = lifecycle.first_on_thread(tx, thread)
    return first.operation_id if first else None


def has_paused(tx: Transaction, operation_id: str) -> bool:
    return any(each.is_open and each.ask.is_pause for each in asked_by(tx, operation_id))


def resume(
    tx: Transaction, operation: Locked, replies: Sequence[Reply], user: str | None, by: str
) -> None:
    """It also passes every pause. The questions that it leaves stay open while the job runs."""
    still_open = {row.question_id: row for row in asking.open_of(tx, operation)}
    if replies and not any(each.question.question_id in still_open for each in replies):
        raise Conflict(NOTHING_TO_RESUME)
    for each in replies:
        if refusal := answers.answer(tx, each.question, each.action, each.content, user, by):
            raise refusal
    if user in (None, operation.user):
        for row in asking.open_of(tx, operation):
            if Ask(**row.ask).is_pause:
                answers.store(tx, operation, row.question_id, "accept", {}, user, by)
    if operation.status is Status.WAITING:
        asking.resume(tx, operation)
