"""Admits the first in each line, as far as its limit has room."""

from collections.abc import Sequence

from sqlalchemy import bindparam, func, literal_column, select

from holdover.ledger import lifecycle
from holdover.ledger.tables import tickets
from holdover.ledger.tickets import ADMITTED, name_of
from holdover.ledger.transaction import Transaction
from holdover.records import Status

# PostgreSQL has room for only so many locks.
LINES_AT_ONCE = 100
_ADMITTED_AT_ONCE = 500
_LINES_PER_SWEEP = 20
_LOCK_CLASS = 0x486F6C4C

_IN_LINE = tickets.c.line == bindparam("line")
_COUNT_ADMITTED = select(func.count()).where(_IN_LINE, tickets.c.rank == ADMITTED)
_WAITING = (
    select(tickets.c.name, tickets.c.operation_id)
    .where(_IN_LINE, tickets.c.rank > ADMITTED)
    .order_by(tickets.c.rank, tickets.c.number)
    .limit(bindparam("most"))
)
_NEXT_LINE = (
    select(tickets.c.line)
    .where(tickets.c.line > bindparam("after"))
    .order_by(tickets.c.line)
    .limit(literal_column("1"))
)


def admit(tx: Transaction, lines: Sequence[str]) -> None:
    """Needs a transaction of its own. It then waits for no lock but the lines', in one order."""
    if tx.connection.dialect.name == "postgresql":
        for line in sorted(lines):
            tx.execute(select(func.pg_advisory_xact_lock(_LOCK_CLASS, func.hashtext(line))))
    for line in lines:
        first = tx.execute(_WAITING, {"line": line, "most": _room(tx, line)}).all()
        jobs = [row.operation_id for row in first if row.operation_id is not None]
        names = [row.name for row in first if row.operation_id is None]
        for operation in tx.lock(jobs, skip_locked=True):
            held = operation.tickets or {}
            if held.get(line) is False:  # Else it has left the line meanwhile.
                names.append(name_of(operation, line))
                tx.change(operation, tickets=held | {line: True})
                if operation.status is Status.QUEUED and operation.due_at is None:
                    lifecycle.make_due(tx, operation)
        if names:
            tx.execute(tickets.update().where(tickets.c.name.in_(names)).values(rank=ADMITTED))


def overlooked(tx: Transaction, after: str) -> tuple[list[str], str]:
    """Of the next few lines, those in which somebody waits needlessly, and where to go on.

    That follows a crash between two transactions, a row that was locked, or a raised limit.
    """
    found: list[str] = []
    for _ in range(_LINES_PER_SWEEP):
        if (line := tx.execute(_NEXT_LINE, {"after": after}).scalar()) is None:
            return found, ""
        has_room = tx.lines.knows(line) and _room(tx, line)
        if has_room and tx.execute(_WAITING, {"line": line, "most": 1}).first():
            found.append(line)
        after = line
    return found, after


def _room(tx: Transaction, line: str) -> int:
    if (limit := tx.lines.limit(line)) is None:
        return _ADMITTED_AT_ONCE
    admitted: int = tx.execute(_COUNT_ADMITTED, {"line": line}).scalar_one()
    return max(0, min(limit - admitted, _ADMITTED_AT_ONCE))
