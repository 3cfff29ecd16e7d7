"""Views of an operation's descendants. They have its user, so whoever sees it may see them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import select

from holdover.ledger import views
from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import operations
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Question, Status

_MOST_ASKING = 100


@dataclass(frozen=True)
class Descendant:
    operation_id: str
    agent: str
    status: Status
    children: list["Descendant"]
    # True if it has children that the tree had no room for.
    has_more: bool


def tree(tx: Transaction, operation_id: str, most: int) -> tuple[list[Descendant], bool]:
    """Return an operation's children, oldest first, and whether more were left out.

    Nearer generations get room first.
    """
    children, rows = defaultdict[str, list[str]](list), {}
    parents, room = [operation_id], most
    cut: set[str] = set()
    while parents:
        theirs = bulk.among(tx, operations.c.parent, parents)
        wanted = select(*operations.c["operation_id", "parent", "agent", "status", "child_count"])
        order = operations.c["parent", "number"]
        found = list(tx.execute(wanted.where(theirs).order_by(*order).limit(room + 1)))
        if len(found) > room:
            left_out = found.pop()
            cut |= {left_out.parent, *(set(parents) - {row.parent for row in found})}
        for row in found:
            rows[row.operation_id] = row
            children[row.parent].append(row.operation_id)
        parents, room = [row.operation_id for row in found if row.child_count], room - len(found)

    def below(parent: str) -> list[Descendant]:
        return [
            Descendant(name, rows[name].agent, Status(rows[name].status), below(name), name in cut)
            for name in children[parent]
        ]

    return below(operation_id), operation_id in cut


def open_questions(tx: Transaction, operation_id: str, user: str | None) -> list[Question] | None:
    """Return the questions of the nearest descendants that ask, or None if all have finished."""
    unfinished = list(_unfinished(tx, operation_id))
    asking = [name for name, status in unfinished if status is Status.WAITING][:_MOST_ASKING]
    found = views.named(tx, asking, user) if asking else []
    return [question for each in found for question in each.questions] if unfinished else None


def _unfinished(tx: Transaction, operation_id: str) -> Iterator[tuple[str, Status]]:
    """Yield the unfinished descendants, also those below a child that has ended."""
    parents = [operation_id]
    while parents:
        wanted = select(*operations.c["operation_id", "status", "child_count"])
        theirs = wanted.where(bulk.among(tx, operations.c.parent, parents))
        rows = tx.execute(theirs.order_by(operations.c.number)).all()
        parents = [row.operation_id for row in rows if row.child_count]
        yield from ((name, Status(now)) for name, now, _ in rows if not Status(now).finished)
