"""A thread's checkpoints as a tree: which belong to an operation's steps, and where forks began.

An operation's step 0 takes its input. Each later step begins at the next checkpoint of the root
graph. A fork's steps are numbered on from the step that it began at.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import ColumnElement, or_, select

from holdover.ledger.sql.tables import checkpoints, forks, operations
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state.checkpoints import POINTER


@dataclass(frozen=True)
class Fork:
    """A row of the table `forks`, which explains the fields."""

    operation_id: str
    thread_id: str
    forked_from: str
    source_id: str
    step: int
    reaches_back_to: int
    checkpoint_id: str | None
    copy_id: str | None
    takes_input: bool
    fresh_reads: bool

    @property
    def copies_a_thread(self) -> bool:
        """Whether the fork is a copy of a thread, in which case its source is on the original."""
        return not self.takes_input and self.copy_id is None


class Node(NamedTuple):
    """A checkpoint without its content."""

    number: int
    namespace: str
    checkpoint_id: str
    parent_id: str | None
    base_id: str
    operation_id: str

    @property
    def head_id(self) -> str | None:
        """The checkpoint that the graph continues from, for as long as this row is the latest."""
        return self.parent_id if self.base_id == POINTER else self.checkpoint_id


class Tree:
    def __init__(self, tx: Transaction, thread_id: str) -> None:
        self.forks = forks_on(tx, thread_id)
        found = select(*checkpoints.c[Node._fields]).where(checkpoints.c.thread_id == thread_id)
        self.nodes = sorted(Node(*row) for row in tx.execute(found))
        self.of_operation = defaultdict[str, list[Node]](list)
        for node in self.nodes:
            if node.base_id != POINTER:
                self.of_operation[node.operation_id].append(node)
        self._originals: dict[str | None, str | None] = {
            fork.copy_id: fork.checkpoint_id for fork in self.forks.values() if fork.copy_id
        }
        self._roots = {node.checkpoint_id: node for node in self.nodes if not node.namespace}

    def first_step(self, operation_id: str) -> int:
        return self.forks[operation_id].step if operation_id in self.forks else 0

    def steps_of(self, operation_id: str) -> dict[int, Node]:
        """Return the checkpoint at which each of the operation's own steps began.

        The last checkpoint may have had no step after it.
        """
        roots = [node for node in self.of_operation[operation_id] if not node.namespace]
        line = []
        for node in self.back_from(roots[-1].checkpoint_id if roots else None):
            if node.operation_id != operation_id:
                break
            line.append(node)
        return dict(enumerate(reversed(line), self.first_step(operation_id)))

    def owner_of(self, operation_id: str, step: int) -> str:
        """Return the operation that ran a step. A fork's earlier steps belong to its source."""
        while step < self.first_step(operation_id):
            operation_id = self.forks[operation_id].source_id
        return operation_id

    def line_of(self, operation_id: str) -> list[str]:
        """Return the operation, and then those whose steps it continues from."""
        line = [operation_id]
        while self.first_step(line[-1]):
            line.append(self.forks[line[-1]].source_id)
        return line

    def original_of(self, checkpoint_id: str | None) -> str | None:
        """The checkpoint itself, unless it is a fork's copy of another."""
        while checkpoint_id in self._originals:
            checkpoint_id = self._originals[checkpoint_id]
        return checkpoint_id

    def heads(self, before_number: float = float("inf")) -> dict[str, str | None]:
        """Return each namespace's latest checkpoint, as it was before the row `before_number`."""
        return {node.namespace: node.head_id for node in self.nodes if node.number < before_number}

    def subgraph_heads(self, operation_id: str) -> dict[str, str]:
        """Return the latest checkpoint of each subgraph in the operation's present step."""
        own = self.of_operation[operation_id]
        in_step = takewhile(lambda node: node.namespace, reversed(own))
        return {node.namespace: node.checkpoint_id for node in reversed(list(in_step))}

    def live_branch(self) -> set[str]:
        """The root graph's checkpoints that its present state has come from."""
        return {node.checkpoint_id for node in self.back_from(self.heads().get(""))}

    def back_from(self, checkpoint_id: str | None) -> Iterator[Node]:
        while node := self._roots.get(checkpoint_id or ""):
            yield node
            checkpoint_id = node.parent_id


def forks_on(tx: Transaction, thread_id: str) -> dict[str, Fork]:
    columns = forks.c[tuple(each.name for each in fields(Fork))]
    found = tx.execute(select(*columns).where(forks.c.thread_id == thread_id))
    return {row.operation_id: Fork(*row) for row in found}


def operations_from(
    tx: Transaction, thread: str | None, thread_id: str, first_number: int = 0
) -> dict[str, int]:
    """Return the operations that share these checkpoints, with their numbers, oldest first.

    Without a thread, that is one operation and its forks.
    """
    shares_them: ColumnElement[bool] = operations.c.thread == thread
    if thread is None:
        shares_them = or_(
            operations.c.number == first_number,
            operations.c.operation_id.in_(forks_on(tx, thread_id)),
        )
    found = select(operations.c.operation_id, operations.c.number).where(
        shares_them, operations.c.number >= first_number
    )
    return dict(sorted(map(tuple, tx.execute(found)), key=lambda row: row[1]))
