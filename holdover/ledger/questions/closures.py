"""What became of a question that is no longer open."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import select

from holdover.ledger.open_questions import IS_OPEN
from holdover.ledger.sql.tables import answers, questions
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state import leaked_secrets


@dataclass(frozen=True)
class Closure:
    how: Literal["answered", "expired", "withdrawn"]
    at: datetime | None = None
    action: str | None = None
    content: dict[str, Any] | None = None
    user: str | None = None
    by: str | None = None
    # The ID of the open question that asks the same anew.
    successor: str | None = None


def closure_of(tx: Transaction, question_id: str, user: str | None) -> Closure | None:
    """Return how a question was closed, or None while it is open.

    The question must exist, and the caller must be allowed to see it.
    """
    row = tx.execute(select(questions).filter_by(question_id=question_id)).one()
    if row.status == "open":
        return None
    if given := tx.execute(select(answers).filter_by(question_id=question_id)).first():
        content = given.content
        if content and user is not None:
            content = leaked_secrets.environment_of(tx, row.operation_id).redact_within(content)
        return Closure("answered", given.answered_at, given.action, content, given.user, given.by)
    if row.status != "expired":
        return Closure("withdrawn")
    same = select(questions.c.question_id).filter_by(operation_id=row.operation_id, key=row.key)
    return Closure("expired", row.expires_at, successor=tx.execute(same.where(IS_OPEN)).scalar())
