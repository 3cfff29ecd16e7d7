"""Admits the first in each line, as far as its limit has room."""

from collections.abc import Callable, Sequence
from itertools import islice

from sqlalchemy import bindparam, func, literal_column, select

from holdover.ledger import queues
from holdover.ledger.limits import tickets
from holdover.ledger.limits.lines import lines_of
from holdover.ledger.limits.tickets import ADMITTED
from holdover.ledger.sql import listings, tables
from holdover.ledger.sql.tables import operations
from holdover.ledger.sql.transaction import Locked, Transaction

# It is called with each job that no longer waits in the line.
OnLeaving = Callable[[Transaction, Locked], None]

# PostgreSQL has room for only so many locks.
LINES_AT_ONCE = 100
_TICKETS_AT_ONCE = 500
_LINES_PER_SWEEP = 20
_LOCK_CLASS = 0x486F6C4C

_TICKET = tables.tickets.c
_IN_LINE = _TICKET.line == bindparam("line")
_COUNT_ADMITTED = select(func.count()).where(_IN_LINE, _TICKET.rank == ADMITTED)
_WAITING = (
    select(_TICKET.name, _TICKET.operation_id)
    .where(_IN_LINE, _TICKET.rank > ADMITTED)
    .order_by(_TICKET.rank, _TICKET.number)
    .limit(bindparam("most"))
)
_NEXT_LINE = listings.next_value(_TICKET.line, _TICKET.rank > literal_column(str(ADMITTED)))
# Operations are looked up one by one, as with a join the planner might begin with them all.
_ADMITTED_AND_PASSED_ON = select(
    _TICKET.operation_id,
    select(operations.c.agent)
    .where(
        operations.c.operation_id == _TICKET.operation_id, operations.c.queue.not_in(queues.SHARED)
    )
    .scalar_subquery()
    .label("agent"),
).where(_IN_LINE, _TICKET.rank == ADMITTED)


def admit(tx: Transaction, lines: Sequence[str], on_leaving: OnLeaving) -> None:
    """Admit the first in these lines, in a transaction of its own.

    It then waits for no lock but the lines', which it takes in one order.
    """
    if tx.connection.dialect.name == "postgresql":
        for line in sorted(lines):
            tx.execute(select(func.pg_advisory_xact_lock(_LOCK_CLASS, func.hashtext(line))))
    for line in sorted(lines):
        jobs, names = _first_in(tx, line, _room(tx, line))
        if any(tickets.is_out_of_order(tx, each) for each in jobs):
            _line_up_anew(tx, line, on_leaving)
            continue
        for operation in jobs:
            names.append(tickets.name_of(operation, line))
            tx.change(operation, tickets=(operation.tickets or {}) | {line: True})
            on_leaving(tx, operation)
        if names:
            tx.execute(tables.tickets.update().where(_TICKET.name.in_(names)).values(rank=ADMITTED))


def next_lines(tx: Transaction, after: str) -> tuple[list[str], str]:
    """Return the next few lines in which somebody waits, and the position to continue from."""
    found = list(islice(listings.distinct_values(tx, _NEXT_LINE, after), _LINES_PER_SWEEP))
    return found, found[-1] if len(found) == _LINES_PER_SWEEP else ""


def with_room(tx: Transaction, lines: Sequence[str]) -> list[str]:
    """Return the lines that have room although somebody waits.

    That follows a crash between two transactions, a locked row, or a raised limit.
    """
    return [line for line in lines if lines_of(tx).knows(line) and _room(tx, line)]


def passed_on(tx: Transaction, lines: Sequence[str]) -> dict[str, str]:
    """The admitted jobs that were left to their agents' own workers, each with its agent."""
    found = (tx.execute(_ADMITTED_AND_PASSED_ON, {"line": line}).all() for line in lines)
    return {row.operation_id: row.agent for rows in found for row in rows if row.agent}


def _first_in(tx: Transaction, line: str, most: int) -> tuple[list[Locked], list[str]]:
    """Return the first in a line: the jobs, locked, and the names of the calls' tickets."""
    first = tx.execute(_WAITING, {"line": line, "most": most}).all()
    jobs = tx.lock([row.operation_id for row in first if row.operation_id], skip_locked=True)
    still_waiting = [each for each in jobs if (each.tickets or {}).get(line) is False]
    return still_waiting, [row.name for row in first if not row.operation_id]


def _line_up_anew(tx: Transaction, line: str, on_leaving: OnLeaving) -> None:
    """Have the jobs that skipped a newer limit's line queue again.

    It takes many at once, as all who joined before that limit was added have the same fault.
    """
    for operation in _first_in(tx, line, _TICKETS_AT_ONCE)[0]:
        if tickets.is_out_of_order(tx, operation):
            tickets.give_up(tx, operation)
            on_leaving(tx, operation)


def _room(tx: Transaction, line: str) -> int:
    if (limit := lines_of(tx).limit(line)) is None:
        return _TICKETS_AT_ONCE
    admitted: int = tx.execute(_COUNT_ADMITTED, {"line": line}).scalar_one()
    return max(0, min(limit - admitted, _TICKETS_AT_ONCE))
