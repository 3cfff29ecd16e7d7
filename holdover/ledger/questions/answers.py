"""Takes a person's answer. It is the only way in which one reaches an operation."""

from typing import Any

from sqlalchemy import Row, select

from holdover.config.environment import Environment
from holdover.digest import digest
from holdover.errors import Conflict, Forbidden, InvalidInput, NotFound
from holdover.ledger import open_questions
from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import value_result
from holdover.ledger.questions import asking
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state import leaked_secrets
from holdover.records import EventKind, Question


def question_for(tx: Transaction, question_id: str, user: str | None) -> Question:
    """The question as it is stored, open or not, if `user` may answer it.

    No user means the operator.
    """
    return asking.to_question(_row_for(tx, question_id, user))


def question_shown_to(tx: Transaction, question_id: str, user: str | None) -> Question:
    return asking.shown_to(tx, [_row_for(tx, question_id, user)], user)[0]


def question_to_answer(
    tx: Transaction, question_id: str, user: str | None
) -> tuple[Question, Environment]:
    """The question as it is stored, and what redacts it."""
    row = _row_for(tx, question_id, user)
    return asking.to_question(row), leaked_secrets.environment(tx, row)


def _row_for(tx: Transaction, question_id: str, user: str | None) -> Row[*tuple[Any, ...]]:
    found = asking.TO_SHOW.where(tables.questions.c.question_id == question_id)
    if (row := tx.execute(found).first()) is None:
        raise _no_such_question(question_id)
    if not row.ask:  # Pruning leaves only its ID, and so no approvers.
        if user not in (None, row.user):
            raise _no_such_question(question_id)
        raise _pruned(question_id, row.operation_id)
    question = asking.to_question(row)
    if not may_answer(question, row.user, user):
        if user != row.user:  # Another user must not learn that the question exists.
            raise _no_such_question(question_id)
        raise Forbidden(f"{user!r} may not answer question {question_id}. {_who_may(question)}")
    return row


def may_answer(question: Question, owner: str | None, user: str | None) -> bool:
    return user is None or user in asking.who_may_answer(question, owner)


def answer(
    tx: Transaction,
    question: Question,
    action: str,
    content: dict[str, Any],
    user: str | None,
    by: str | None = None,
) -> Conflict | None:
    """Store a checked answer. A refusal is returned, not raised, so that an expiry is committed."""
    refuse_consent(question)
    operation = tx.operation(question.operation_id)
    if operation.pruned_at:
        return _pruned(question.question_id, question.operation_id)
    asking.expire_due(tx, operation)
    row = tx.execute(
        select(tables.questions, tables.answers.c.action, tables.answers.c.content)
        .outerjoin(tables.answers)
        .where(tables.questions.c.question_id == question.question_id)
    ).one()
    if row.action is not None and digest(row.action, row.content) == digest(action, content):
        return None
    if row.status != "open":
        return Conflict(f"Question {question.question_id} {_why_closed(tx, operation, row)}")
    store(tx, operation, row.question_id, action, content, user, by)
    if question.request_type == "reconcile" and action == "done":
        result = content.get("result", "Done. A person confirmed that the call had its effect.")
        recorded.store_result(
            tx, operation, recorded.get(tx, row.ask["call_id"]), value_result(result)
        )
    asking.resume_if_answered(tx, operation)
    return None


def store(
    tx: Transaction,
    operation: Locked,
    question_id: str,
    action: str,
    content: dict[str, Any],
    user: str | None,
    by: str | None,
) -> None:
    given: dict[str, Any] = {
        "question_id": question_id,
        "action": action,
        "content": content,
        "user": user,
        "by": by,
    }
    open_questions.close(tx, [question_id], "answered")
    tx.insert(tables.answers, **given, answered_at=tx.now)
    tx.record(operation, EventKind.ANSWERED, **given)


def refuse_consent(question: Question) -> None:
    """Refuse an answer to a `consent` question, which only the OAuth callback answers."""
    if question.request_type == "consent":
        raise Forbidden(
            f"Question {question.question_id} asks for consent, which takes no answer here. Only "
            f"{question.user!r} can give it, logged in at /consent/{question.question_id} on the "
            "address of `holdover serve`."
        )


def refusal_of(question: Question, problems: dict[str, str]) -> InvalidInput:
    """The error for an answer whose fields have these problems."""
    listed = "; ".join(f"{field}: {problem}" for field, problem in problems.items())
    return InvalidInput(
        f"Question {question.question_id} is still open. Fix the answer: {listed}", problems
    )


def _no_such_question(question_id: str) -> NotFound:
    return NotFound(
        f"There is no question {question_id!r} for this user. See the open ones: holdover questions"
    )


def _pruned(question_id: str, operation_id: str) -> Conflict:
    return Conflict(
        f"Question {question_id} takes no answer any more: operation {operation_id!r} has "
        "finished, and was pruned."
    )


def _who_may(question: Question) -> str:
    if question.approvers:
        return "It is for an operator, or for an approver of the tool who did not submit the job."
    if question.request_type == "reconcile":
        return "It is for an operator."
    return "It is for the operation's user, or an operator."


def _why_closed(tx: Transaction, operation: Locked, row: Row[*tuple[Any, ...]]) -> str:
    if row.action is not None:
        return f"has another answer already ({row.action}), and an answer cannot be changed."
    state = f"Operation {operation.operation_id!r} is {operation.status}."
    if row.status == "closed":
        return f"takes no answer any more. {state}"
    expired = f"expired at {row.expires_at:%Y-%m-%d %H:%M:%S} UTC."
    for successor in open_questions.of(tx, operation):
        if successor.key == row.key:
            return f"{expired} It was asked anew: holdover answer {successor.question_id} ..."
    return f"{expired} {state}"
