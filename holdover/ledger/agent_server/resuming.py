"""Resumes a parked operation with a run's answers, which may cover only some of its questions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, bindparam, func, select

from holdover.errors import Conflict
from holdover.ledger import lifecycle, open_questions
from holdover.ledger.agent_server.records import Run
from holdover.ledger.questions import answers, asking
from holdover.ledger.questions.asks import Ask
from holdover.ledger.sql import bulk
from holdover.ledger.sql.agent_server_tables import runs
from holdover.ledger.sql.tables import operations, questions
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.records import Question, Status

NOTHING_TO_RESUME = (
    "The thread has no interrupt that waits for this answer. It may have been answered already: "
    "read the thread's state."
)
_EDITS = select(operations.c.operation_id).where(
    operations.c.token == 0,
    operations.c.status.concat("") == Status.COMPLETED.value,
    operations.c.pruned_at.is_(None),
)
_LAST = select(func.max(operations.c.number)).where(operations.c.thread == bindparam("thread"))
_LAST_EDIT = _EDITS.where(operations.c.number == _LAST.scalar_subquery().correlate(None))


@dataclass(frozen=True)
class Reply:
    """An answer that has been checked against its question."""

    question: Question
    ask: Ask
    action: str
    content: dict[str, Any]


@dataclass(frozen=True)
class Asked:
    question: Question
    ask: Ask
    is_open: bool


def asked_by(tx: Transaction, operation_id: str) -> list[Asked]:
    """Return an operation's open questions, and the answered ones at the same checkpoint.

    For an edit, it returns the questions that were open before the edit.
    """
    theirs = questions.c.operation_id == operation_id
    if tx.execute(_EDITS.filter_by(operation_id=operation_id)).first():
        return [replace(each, is_open=True) for each in _asked(tx, theirs)]
    open_at = select(questions.c.checkpoint_id).where(theirs, open_questions.IS_OPEN_UNINDEXED)
    is_beside_them = (questions.c.status.concat("") == "answered") & questions.c.checkpoint_id.in_(
        open_at.correlate(None)
    )
    return _asked(tx, theirs & (open_questions.IS_OPEN_UNINDEXED | is_beside_them))


def open_at_end_of(tx: Transaction, run: Run) -> list[Asked]:
    """Return the questions that were open when the run ended, whatever has become of them.

    An earlier run may have asked some of them.
    """
    keys = tx.execute(select(runs.c.question_keys).filter_by(run_id=run.run_id)).scalar()
    among = bulk.among(tx, questions.c.key, keys or [])
    return _asked(tx, (questions.c.operation_id == run.operation_id) & among)


def _asked(tx: Transaction, which: ColumnElement[bool]) -> list[Asked]:
    found = asking.WITH_THEIR_OPERATIONS.where(which)
    latest = {row.key: row for row in tx.execute(found.order_by(questions.c.number))}
    return [
        Asked(asking.to_question(row), Ask(**row.ask), row.status == "open")
        for row in latest.values()
    ]


def asker_on(tx: Transaction, thread: str) -> str | None:
    """Return the operation that a resume would answer.

    That is the thread's first unfinished one, or else an edit that nothing has followed.
    """
    if first := lifecycle.first_on_thread(tx, thread):
        return str(first.operation_id)
    return tx.execute(_LAST_EDIT, {"thread": thread}).scalar()


def open_before_edit(tx: Transaction, thread: str) -> list[Asked]:
    """Return the questions that an edit takes over.

    These are the open ones, and the answered ones of an `interrupt()` that also has an open one.
    """
    asked = asked_by(tx, asker) if (asker := asker_on(tx, thread)) else []
    still_open = {each.ask.key.rpartition("/")[0] for each in asked if each.is_open}
    return [
        each
        for each in asked
        if each.ask.request_type not in ("reconcile", "consent")
        and (
            each.is_open
            or (each.ask.call_id is None and each.ask.key.rpartition("/")[0] in still_open)
        )
    ]


def leave_to(tx: Transaction, edit: Locked, asked: Sequence[Asked]) -> None:
    """Copy questions to an edit, where no inbox shows them.

    A resume answers them in advance, for when the graph asks them again.
    """
    for number, each in enumerate(asked):
        tx.insert(
            questions,
            question_id=asking.new_id(),
            operation_id=edit.operation_id,
            number=number,
            key=each.ask.key,
            request_type=each.ask.request_type,
            ask=asdict(each.ask),
            checkpoint_id=each.question.checkpoint_id,
            status="closed",
            times_asked=1,
            asked_at=each.question.asked_at,
        )


def has_paused(tx: Transaction, operation_id: str) -> bool:
    return any(each.is_open and each.ask.is_pause for each in asked_by(tx, operation_id))


def resume(
    tx: Transaction, operation: Locked, replies: Sequence[Reply], user: str | None, by: str
) -> None:
    """Store the answers, pass every pause, and queue the operation.

    Unanswered questions stay open while the job runs.
    """
    still_open = {row.question_id: row for row in open_questions.of(tx, operation)}
    if replies and not any(each.question.question_id in still_open for each in replies):
        raise Conflict(NOTHING_TO_RESUME)
    for each in replies:
        if refusal := answers.answer(tx, each.question, each.action, each.content, user, by):
            raise refusal
    if user in (None, operation.user):
        for row in open_questions.of(tx, operation):
            if Ask(**row.ask).is_pause:
                answers.store(tx, operation, row.question_id, "accept", {}, user, by)
    if operation.status is Status.WAITING:
        asking.resume(tx, operation)
