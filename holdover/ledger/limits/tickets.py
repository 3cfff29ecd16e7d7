"""Joins and leaves the lines of limits. Neither locks a line: admission follows the commit."""

from itertools import pairwise

from sqlalchemy import ColumnElement, select

from holdover.ledger import queues
from holdover.ledger.limits.lines import Limits, lines_of
from holdover.ledger.sql.tables import tickets
from holdover.ledger.sql.transaction import Lease, Locked, Transaction

# A ticket's rank. Jobs that have begun go before new ones.
ADMITTED, _BEGUN, _NEW = range(3)


def name_of(operation: Locked, line: str) -> str:
    return f"{line}\n{operation.operation_id}"


def take(tx: Transaction, operation: Locked) -> bool:
    """Return whether every limit has admitted a due job.

    If not, it waits in line and is not due.
    """
    if is_out_of_order(tx, operation):
        give_up(tx, operation)
    held = operation.tickets or {}
    for line in lines_of(tx).of_job(operation.agent, operation.user):
        if held.get(line):
            continue
        if line not in held:
            rank = _NEW if queues.kind(operation.queue) == queues.RUN else _BEGUN
            name, operation_id = name_of(operation, line), operation.operation_id
            tx.insert(tickets, line=line, name=name, rank=rank, operation_id=operation_id)
            tx.change(operation, tickets=held | {line: False})
        tx.change(operation, due_at=None, published_at=None)
        tx.extension(Limits).changed_lines.add(line)
        return False
    return True


def is_out_of_order(tx: Transaction, operation: Locked) -> bool:
    """Whether the job has skipped a line, because that limit is newer than its tickets.

    Such a job could wait for another job that waits for it.
    """
    if not (held := operation.tickets):
        return False
    wanted = lines_of(tx).of_job(operation.agent, operation.user)
    return any(then in held and not held.get(first) for first, then in pairwise(wanted))


def give_up(tx: Transaction, operation: Locked) -> None:
    if operation.tickets:
        _delete(tx, tickets.c.name.in_([name_of(operation, line) for line in operation.tickets]))
        tx.change(operation, tickets=None)


def take_for_call(tx: Transaction, lease: Lease, line: str, name: str) -> None:
    """Put a call in line. The worker owns the ticket, as a call outlasts its job's cancelling."""
    worker_id = tx.fence(lease).worker_id
    tx.insert(tickets, on_conflict="ignore", line=line, name=name, rank=_BEGUN, worker_id=worker_id)
    tx.extension(Limits).changed_lines.add(line)


def is_admitted(tx: Transaction, name: str) -> bool | None:
    """Whether a ticket has been admitted, or None if it is gone."""
    rank = tx.execute(select(tickets.c.rank).filter_by(name=name)).scalar()
    return None if rank is None else rank == ADMITTED


def give_up_for_call(tx: Transaction, _operation_id: str, name: str) -> None:
    _delete(tx, tickets.c.name == name)


def give_up_for_worker(tx: Transaction, worker_id: str) -> None:
    _delete(tx, tickets.c.worker_id == worker_id)


def _delete(tx: Transaction, which: ColumnElement[bool]) -> None:
    left = tx.execute(tickets.delete().where(which).returning(tickets.c.line)).scalars()
    tx.extension(Limits).changed_lines.update(left)
