"""`consent` questions. One consent answers all that a user's jobs ask about one server."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, select

from holdover.digest import digest
from holdover.errors import Conflict, Forbidden, NotFound
from holdover.ledger.questions import answers, asking
from holdover.ledger.questions.asks import Ask
from holdover.ledger.sql import bulk, tables
from holdover.ledger.sql.tables import consents, inboxes
from holdover.ledger.sql.transaction import Lease, Transaction


def ask_for(server: str, scopes: Sequence[str] = ()) -> Ask:
    """Return a consent question.

    `scopes` are those that the server wants beyond the granted ones.
    """
    message = f"Allow access to {server} in your name?"
    if scopes:
        message = f"Allow more access to {server} in your name ({', '.join(scopes)})?"
    return Ask(
        key=f"consent/{digest(server, sorted(scopes))}",
        request_type="consent",
        message=message,
        actions=[],
        arguments={"server": server} | ({"scopes": list(scopes)} if scopes else {}),
    )


def wanted_by(
    tx: Transaction, question_id: str, user: str | None, *, is_operator: bool
) -> tuple[str, list[str]]:
    """The question's server, and the further scopes that any of the user's jobs need there."""
    question = answers.question_for(tx, question_id, None if is_operator else user)
    if question.request_type != "consent":
        raise NotFound(f"Question {question_id} does not ask for consent.")
    if question.user != user:
        raise Forbidden(f"Only {question.user!r} can give this consent, under their own login.")
    server = question.arguments["server"]
    waiting = _open(tx, user, server)
    if question_id not in {row.question_id for row in waiting}:
        raise Conflict("This question is no longer open. Your inbox has those that are.")
    scopes = {scope for row in waiting for scope in row.ask["arguments"].get("scopes", [])}
    return server, sorted(scopes)


def note(tx: Transaction, user: str, server: str) -> None:
    """Record a consent.

    Commit this before `answer_all`, so that a job which parks meanwhile is seen by one of the two.
    """
    tx.insert(consents, on_conflict="replace", user=user, server=server, given_at=tx.now)


def answer_all(tx: Transaction, user: str, server: str, by: str) -> int:
    """Answer the user's consent questions for a server, and return how many operations waited."""
    waiting = {row.operation_id for row in _open(tx, user, server)}
    locked = {operation.operation_id: operation for operation in tx.lock(waiting)}
    for row in _open(tx, user, server):  # Some may have closed before they were locked.
        if operation := locked.get(row.operation_id):
            answers.store(tx, operation, row.question_id, "accept", {}, user, by)
    for operation in locked.values():
        asking.resume_if_answered(tx, operation)
    return len(locked)


def _open(tx: Transaction, user: str | None, server: str) -> list[Row[*tuple[Any, ...]]]:
    # Questions are looked up one by one, as with a join the planner might begin with them all.
    its = select(tables.questions).where(tables.questions.c.question_id == inboxes.c.question_id)
    request_type = its.with_only_columns(tables.questions.c.request_type).scalar_subquery()
    mine = select(inboxes.c.question_id).where(inboxes.c.user == user, request_type == "consent")
    found = select(tables.questions).where(
        bulk.among(tx, tables.questions.c.question_id, tx.execute(mine).scalars().all())
    )
    return [
        row
        for row in tx.execute(found)
        if row.status == "open" and row.ask["arguments"]["server"] == server
    ]


def was_given_during(tx: Transaction, lease: Lease, ask: Ask) -> bool:
    """Whether the consent that `ask` wants has been given since the attempt began.

    The row stays locked, so that `note` waits until the question can be seen.
    """
    user, server = tx.fence(lease).user, ask.arguments["server"]
    tx.insert(consents, on_conflict="ignore", user=user, server=server, given_at=None)
    given = select(consents.c.given_at).filter_by(user=user, server=server).with_for_update()
    given_at = tx.execute(given).scalar()
    began = select(tables.attempts.c.started_at).filter_by(
        operation_id=lease.operation_id, token=lease.token
    )
    return given_at is not None and given_at > tx.execute(began).scalar_one()
