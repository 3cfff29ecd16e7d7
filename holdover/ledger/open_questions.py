"""Finds and closes open questions. `questions/` asks and answers them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, literal_column, select

from holdover.ledger.sql.tables import inboxes, questions
from holdover.ledger.sql.transaction import Locked, Transaction

# The status is a literal, because a bound parameter would keep the planner from partial indexes.
IS_OPEN = questions.c.status == literal_column("'open'")
# This form uses no partial index, and suits a query for one operation's questions. With IS_OPEN,
# PostgreSQL would read a whole partial index if its statistics date from when few were open.
IS_OPEN_UNINDEXED = questions.c.status.concat("") == "open"


def of(tx: Transaction, operation: Locked) -> Sequence[Row[*tuple[Any, ...]]]:
    """Return the operation's open questions, oldest first."""
    found = select(questions).where(
        questions.c.operation_id == operation.operation_id, IS_OPEN_UNINDEXED
    )
    return tx.execute(found.order_by(questions.c.number)).all()


def close(tx: Transaction, question_ids: Sequence[str], status: str) -> None:
    for question_id in question_ids:
        tx.update(questions, question_id=question_id, status=status)
    if question_ids:
        tx.execute(inboxes.delete().where(inboxes.c.question_id.in_(question_ids)))


def close_all(tx: Transaction, operation: Locked) -> None:
    its = questions.c.operation_id == operation.operation_id
    tx.execute(questions.update().where(its, IS_OPEN_UNINDEXED).values(status="closed"))
    asked = select(questions.c.question_id).where(its)
    tx.execute(inboxes.delete().where(inboxes.c.question_id.in_(asked)))
