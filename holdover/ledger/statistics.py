"""The whole ledger in figures, for the metrics."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, case, func, select

from holdover.ledger.fleet.workers import IS_ALIVE
from holdover.ledger.limits.lines import USER
from holdover.ledger.limits.tickets import ADMITTED
from holdover.ledger.open_questions import IS_OPEN
from holdover.ledger.sql.tables import operations, questions, tickets, workers
from holdover.ledger.sql.transaction import Transaction

# All users' lines count as one, as their number has no bound.
ANY_USER = USER.strip()


@dataclass(frozen=True)
class Waiting:
    count: int = 0
    longest_seconds: float = 0


@dataclass(frozen=True)
class Statistics:
    # By agent and status.
    operations: dict[tuple[str, str], int]
    # By agent, the jobs that wait for nothing but a worker.
    due: dict[str, Waiting]
    # By request type.
    questions: dict[str, Waiting]
    # By line, the jobs or calls that it has not admitted.
    held: dict[str, int]
    workers: int


def is_there(tx: Transaction) -> bool:
    """Raises unless the ledger can be read."""
    tx.execute(select(workers.c.worker_id).where(IS_ALIVE).limit(1)).all()
    return True


def take(tx: Transaction) -> Statistics:
    """Return the figures.

    Finished operations are counted in an index, and the other queries grow only with what is
    waiting.
    """
    groups = operations.c.agent, operations.c.status
    counted = tx.execute(select(*groups, func.count()).group_by(*groups))
    by_status = {(agent, status): count for agent, status, count in counted}
    # Without an expression, SQLite would walk all operations in the order of their agents.
    agent = operations.c.agent.concat("").label("of")
    due = select(agent, func.count(), func.min(operations.c.due_at))
    asked = select(questions.c.request_type, func.count(), func.min(questions.c.asked_at))
    line = case((tickets.c.line.startswith(USER), ANY_USER), else_=tickets.c.line)
    held = select(line.label("of"), func.count()).where(tickets.c.rank > ADMITTED).group_by("of")
    living = select(func.count()).where(IS_ALIVE, workers.c.lease_ends_at > tx.now)
    return Statistics(
        operations=by_status,
        due=_waiting(tx, due.where(operations.c.due_at <= tx.now).group_by("of")),
        questions=_waiting(tx, asked.where(IS_OPEN).group_by(questions.c.request_type)),
        held=dict(tuple(row) for row in tx.execute(held)),
        workers=tx.execute(living).scalar_one(),
    )


def _waiting(tx: Transaction, groups: Select[*tuple[Any, ...]]) -> dict[str, Waiting]:
    return {
        name: Waiting(count, max(0, (tx.now - since).total_seconds()))
        for name, count, since in tx.execute(groups)
    }
