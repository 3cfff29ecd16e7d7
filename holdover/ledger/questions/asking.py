"""The waiting records: asked, asked anew, expired and withdrawn."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Row, select

from holdover.ledger import lifecycle, open_questions
from holdover.ledger.questions.asks import Answer, Ask
from holdover.ledger.sql.tables import answers, inboxes, operations, questions
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state import leaked_secrets, redaction
from holdover.records import EventKind, Question, Status

TIMES_TO_ASK = 3

WITH_THEIR_OPERATIONS = select(questions, operations.c.user, operations.c.agent).join(operations)
TO_SHOW = WITH_THEIR_OPERATIONS.add_columns(leaked_secrets.LEAKY_THREAD)


def put(
    tx: Transaction,
    operation: Locked,
    ask: Ask,
    checkpoint_id: str | None,
    ttl_seconds: float,
    times_asked: int = 1,
) -> str:
    question_id = new_id()
    expires = ask.request_type != "reconcile"
    expires_at = min(filter(None, [tx.after(ttl_seconds), operation.deadline])) if expires else None
    tx.record(
        operation,
        EventKind.ASKED,
        question_id=question_id,
        request_type=ask.request_type,
        message=ask.message,
        tool=ask.tool,
    )
    tx.insert(
        questions,
        question_id=question_id,
        operation_id=operation.operation_id,
        number=operation.event_count,
        key=ask.key,
        request_type=ask.request_type,
        ask=asdict(ask),
        checkpoint_id=checkpoint_id,
        status="open",
        times_asked=times_asked,
        ttl_seconds=ttl_seconds if expires else None,
        asked_at=tx.now,
        expires_at=expires_at,
    )
    for user in who_may_answer(ask, operation.user):
        tx.insert(
            inboxes,
            question_id=question_id,
            user=user,
            asked_at=tx.now,
            number=operation.event_count,
        )
    return question_id


def new_id() -> str:
    return f"q_{secrets.token_hex(8)}"


def who_may_answer(asked: Ask | Question, owner: str | None) -> set[str]:
    """Return the users who may answer, besides operators."""
    if asked.approvers or asked.request_type == "reconcile":
        return {user for user in asked.approvers if user != owner}
    return set() if owner is None else {owner}


def expire_due(tx: Transaction, operation: Locked) -> None:
    """Ask anew what has waited too long. After the last time, the operation expires."""
    lifecycle.expire_if_overdue(tx, operation)
    due = [
        row
        for row in open_questions.of(tx, operation)
        if row.expires_at and row.expires_at <= tx.now
    ]
    open_questions.close(tx, [row.question_id for row in due], "expired")
    for row in due:
        tx.record(operation, EventKind.QUESTION_EXPIRED, question_id=row.question_id)
    tx.flush()  # Only one question with a key may be open, and inserts are written first.
    if any(row.times_asked >= TIMES_TO_ASK for row in due):
        message = (
            f"Nobody answered, though asked {TIMES_TO_ASK} times. `holdover retry` asks again."
        )
        lifecycle.expire(tx, operation, message)
        return
    for row in due:
        put(tx, operation, Ask(**row.ask), row.checkpoint_id, row.ttl_seconds, row.times_asked + 1)


def withdraw(tx: Transaction, operation: Locked, keys: Sequence[str]) -> None:
    """Close questions that events have answered."""
    for row in open_questions.of(tx, operation):
        if row.key in keys:
            open_questions.close(tx, [row.question_id], "closed")
            tx.record(operation, EventKind.QUESTION_WITHDRAWN, question_id=row.question_id)
    resume_if_answered(tx, operation)


def void_declines(tx: Transaction, operation: Locked, call_id: str) -> None:
    """Close a call's declined approvals, so that they are asked again if the call continues."""
    declined = select(answers).where(
        answers.c.question_id == questions.c.question_id, answers.c.action == "decline"
    )
    theirs = questions.update().where(
        questions.c.operation_id == operation.operation_id,
        questions.c.key.startswith(f"{call_id}/", autoescape=True),
        declined.exists(),
    )
    tx.execute(theirs.values(status="closed"))


def resume_if_answered(tx: Transaction, operation: Locked) -> None:
    if operation.status is Status.WAITING and not open_questions.of(tx, operation):
        resume(tx, operation)


def resume(tx: Transaction, operation: Locked) -> None:
    tx.change(operation, resumed_token=operation.token)
    lifecycle.requeue(tx, operation, EventKind.RESUMED)


def answers_in_force(tx: Transaction, operation_id: str) -> dict[str, Answer]:
    """The operation's answers by key, in the order in which their questions were asked."""
    found = (
        select(questions.c.key, questions.c.ask, answers)
        .join(answers)
        .where(questions.c.operation_id == operation_id, questions.c.status == "answered")
        .order_by(questions.c.number)
    )
    return {
        row.key: Answer(Ask(**row.ask), row.action, row.content, row.answered_at)
        for row in tx.execute(found)
    }


def shown_to(
    tx: Transaction, rows: Sequence[Row[*tuple[Any, ...]]], user: str | None
) -> list[Question]:
    """Make questions of rows of `TO_SHOW`. Only the operator's are not redacted."""
    if user is None:
        return list(map(to_question, rows))
    hiding = leaked_secrets.environments(tx, rows)
    return [redaction.of_question(to_question(row), hiding[row.leaky_thread]) for row in rows]


def to_question(row: Row[*tuple[Any, ...]]) -> Question:
    """Make a `Question` of a row of `WITH_THEIR_OPERATIONS`."""
    ask = Ask(**row.ask)
    return Question(
        question_id=row.question_id,
        operation_id=row.operation_id,
        request_type=ask.request_type,
        message=ask.message,
        schema=ask.schema,
        url=ask.url,
        tool=ask.tool,
        arguments=ask.arguments,
        actions=ask.actions,
        action_schemas=ask.action_schemas,
        approvers=ask.approvers,
        mark_safe=ask.mark_safe,
        checkpoint_id=row.checkpoint_id,
        asked_at=row.asked_at,
        expires_at=row.expires_at,
        user=row.user,
        agent=row.agent,
    )
