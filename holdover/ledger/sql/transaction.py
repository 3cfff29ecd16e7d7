"""One transaction: its clock, the operations that it has locked, and the rows that it will write.

Writes are held back until something is read or the transaction ends. So the work of many
attempts shares a few statements.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, CursorResult, Executable, Table, select

from holdover.errors import NotFound
from holdover.ledger.sql import flushing, name_lists
from holdover.ledger.sql.flushing import OnConflict, Row, Shape
from holdover.ledger.sql.tables import events, operations
from holdover.records import EventKind, Status


@dataclass(frozen=True)
class Lease:
    operation_id: str
    token: int
    # A restored ledger gives out tokens again that workers from before the restore may hold.
    worker_id: str


class LeaseLost(Exception):
    """The operation was cancelled, is past its deadline, or has been claimed by another worker."""


@dataclass(frozen=True)
class Message:
    """What the broker is told once the transaction has committed."""

    operation_id: str
    queue: str


@dataclass(slots=True)
class Locked:
    """An operation's row, under this transaction's lock. Change it with `Transaction.change`."""

    number: int
    operation_id: str
    agent: str
    user: str | None
    thread: str | None
    thread_id: str
    status: Status
    queue: str
    due_at: datetime | None
    published_at: datetime | None
    start_at: datetime | None
    deadline: datetime | None
    tickets: dict[str, bool] | None
    token: int
    resumed_token: int
    worker_id: str | None
    event_count: int
    deaths: int
    failures: int
    failing_since: datetime | None
    model_calls: int
    input_tokens: int
    output_tokens: int
    pruned_at: datetime | None
    pruning_waits_for: str | None
    waiting_for: list[dict[str, Any]] | None
    wake_at: datetime | None
    parent: str | None
    depth: int | None
    child_count: int | None
    ended_with_parent: bool | None
    open_runs: dict[str, bool] | None

    def is_under(self, lease: Lease) -> bool:
        held = (self.token, self.worker_id) == (lease.token, lease.worker_id)
        return self.status is Status.RUNNING and held

    def is_overdue(self, now: datetime) -> bool:
        return self.deadline is not None and self.deadline <= now


_FIELDS = [field.name for field in fields(Locked)]


class Extension:
    """A feature's hooks and data in one transaction. One made without arguments does nothing."""

    def on_event(self, tx: "Transaction", operation: Locked, kind: EventKind) -> None:
        """Called after each `record`. The event's number is the operation's `event_count`."""

    def before_commit(self, tx: "Transaction") -> None:
        """Called after the work's last write, when `Database` commits the transaction."""


E = TypeVar("E", bound=Extension)


class Transaction:
    def __init__(
        self, connection: Connection, now: datetime, extensions: Iterable[Extension] = ()
    ) -> None:
        self.connection = connection
        self.now = now
        self.messages: list[Message] = []
        self._extensions: dict[type, Any] = {type(each): each for each in extensions}
        self.first_event: Mapping[str, Any] | None = None
        self._locked: dict[str, Locked] = {}
        # By table, way of writing, and row.
        self._inserts: dict[tuple[Table, Any, Hashable], Row] = {}
        self._updates: dict[tuple[Table, Any, Hashable], Row] = {}

    def after(self, seconds: float) -> datetime:
        return self.now + timedelta(seconds=seconds)

    def extension(self, kind: type[E]) -> E:
        if kind not in self._extensions:
            self._extensions[kind] = kind()
        found: E = self._extensions[kind]
        return found

    # Operations

    def lock(self, operation_ids: Iterable[str], *, skip_locked: bool = False) -> list[Locked]:
        """Lock the operations that exist, in one order so that transactions cannot deadlock."""
        wanted = list(dict.fromkeys(operation_ids))
        if missing := [name for name in wanted if name not in self._locked]:
            locking = _locking(self.connection.dialect.name, skip_locked)
            for row in self.execute(locking, {"names": json.dumps(missing)}):
                operation = Locked(*row)
                operation.status = Status(operation.status)
                self._locked[operation.operation_id] = operation
        return [self._locked[name] for name in wanted if name in self._locked]

    def locked_by_others(self, operation_ids: list[str]) -> set[str]:
        free = {each.operation_id for each in self.lock(operation_ids, skip_locked=True)}
        others = operations.c.operation_id.in_(set(operation_ids) - free)
        return set(self.execute(select(operations.c.operation_id).where(others)).scalars())

    def operation(self, operation_id: str) -> Locked:
        if found := self.lock([operation_id]):
            return found[0]
        raise no_such_operation(operation_id)

    def fence(self, lease: Lease) -> Locked:
        """Lock the operation, and raise LeaseLost unless `lease` is still its lease."""
        operation = self.operation(lease.operation_id)
        if not operation.is_under(lease) or operation.is_overdue(self.now):
            raise LeaseLost(lease.operation_id)
        return operation

    def change(self, operation: Locked, **values: Any) -> None:
        for name, value in values.items():
            if name in Locked.__slots__:
                setattr(operation, name, value)
        self.update(operations, number=operation.number, **values)

    def record(self, operation: Locked, kind: EventKind, **data: Any) -> None:
        """Append an event to the operation's history, and tell the extensions."""
        self.change(operation, event_count=operation.event_count + 1)
        event: dict[str, Any] = {
            "operation_id": operation.operation_id,
            "number": operation.event_count,
            "at": self.now,
            "kind": kind,
            "data": data,
        }
        self.first_event = self.first_event or event
        self.insert(events, **event)
        for extension in list(self._extensions.values()):
            extension.on_event(self, operation, kind)

    # Rows

    def insert(self, table: Table, /, *, on_conflict: OnConflict = "fail", **row: Any) -> None:
        """Queue a row until the next flush. To learn at once which rows were new, see `bulk`."""
        which = _key(table, row) if on_conflict == "replace" else len(self._inserts)
        self._inserts[table, on_conflict, which] = row

    def update(self, table: Table, /, **row: Any) -> None:
        """Queue an update. `row` holds the primary key, and the columns to set."""
        self._updates.setdefault((table, "update", _key(table, row)), {}).update(row)

    def execute(
        self, statement: Executable, parameters: Any = None
    ) -> CursorResult[*tuple[Any, ...]]:
        self.flush()
        return self.connection.execute(statement, parameters)

    def finish(self) -> None:
        self.flush()
        for extension in list(self._extensions.values()):
            extension.before_commit(self)
        self.flush()

    def flush(self) -> None:
        inserts, self._inserts = self._inserts, {}
        updates, self._updates = self._updates, {}
        for held in (inserts, updates):
            shapes = defaultdict[Shape, list[Row]](list)
            for (table, how, _), row in held.items():
                shapes[table, how, tuple(sorted(row))].append(row)
            if shapes:
                flushing.write(self.connection, shapes)


def no_such_operation(operation_id: str) -> NotFound:
    return NotFound(f"There is no operation {operation_id!r}. See what there is: holdover list")


@cache
def _locking(dialect: str, skip_locked: bool) -> Executable:
    named = name_lists.in_json(dialect, operations.c.operation_id)
    wanted = select(*(operations.c[name] for name in _FIELDS)).where(named)
    in_order = wanted.order_by(operations.c.number)
    return in_order.with_for_update(key_share=True, skip_locked=skip_locked)


def _key(table: Table, row: Row) -> Hashable:
    return tuple(map(row.__getitem__, _key_names(table)))


@cache
def _key_names(table: Table) -> list[str]:
    return [column.name for column in table.primary_key]
