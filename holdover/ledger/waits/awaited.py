"""What a parked operation awaits, and whether that has come. The caller holds its lock."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, bindparam, select

from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import awaited_children, operations, signals
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.records import Status, WaitKind

# A wake runs every unfinished branch again, so waking for each of many joins would take quadratic
# time.
_FEW_JOINS = 20
_DELAY_SECONDS_PER_JOIN = 0.05
_JOINERS = select(awaited_children.c.operation_id).filter_by(child_id=bindparam("child_id"))


@dataclass(frozen=True)
class Awaited:
    """One wait. `key` says where in the graph it is, and is the same on every attempt."""

    key: str
    kind: WaitKind
    # A signal's name, or the tool whose task it is.
    name: str | None = None
    # A sleep's end, or a signal's timeout.
    until: datetime | None = None
    children: Sequence[str] = ()


def begin(tx: Transaction, operation: Locked, wanted: Sequence[Awaited]) -> bool:
    """Record the waits of an operation that parks.

    Returns whether one of them has ended already.
    """
    has_come, joins, open_joins = False, 0, 0
    stored: list[dict[str, Any]] = []
    at_work = _still_running(tx, operation, [child for each in wanted for child in each.children])
    for each in wanted:
        running = at_work.intersection(each.children)
        for child_id in running:
            tx.insert(
                awaited_children,
                operation_id=operation.operation_id,
                key=each.key,
                child_id=child_id,
            )
        if each.kind == "child":
            joins, open_joins = joins + 1, open_joins + bool(running)
            continue
        has_come |= each.until is not None and each.until <= tx.now
        has_come |= each.kind == "signal" and bool(next_signal(tx, operation, each))
        until = each.until and each.until.isoformat()
        stored.append({"key": each.key, "kind": each.kind, "name": each.name, "until": until})
    if joins:  # Joins are stored only as counts, as the end of each child reads this row.
        counts = {"joins": joins, "open": open_joins}
        stored.append({"key": None, "kind": "child", "name": None, "until": None} | counts)
    tx.change(operation, waiting_for=stored)
    if open_joins < joins and not has_come:
        return _is_worth_a_wake(tx, operation, joins, open_joins)
    return has_come


def joiners_of(tx: Transaction, child_id: str) -> Sequence[str]:
    """Return the operations that wait for a child: its parent, or jobs on copies of that thread."""
    return tx.execute(_JOINERS, {"child_id": child_id}).scalars().all()


def set_wake(tx: Transaction, operation: Locked, *moments: datetime | None) -> None:
    """Wake the operation at the soonest of these moments, unless it is to wake sooner still."""
    tx.change(operation, wake_at=min(filter(None, (operation.wake_at, *moments)), default=None))


def has_timed_out(tx: Transaction, operation: Locked) -> bool:
    ends = (each["until"] for each in operation.waiting_for or ())
    return any(datetime.fromisoformat(end) <= tx.now for end in ends if end)


def end(tx: Transaction, operation: Locked) -> None:
    if any(each["kind"] == "child" for each in operation.waiting_for or ()):
        tx.execute(awaited_children.delete().filter_by(operation_id=operation.operation_id))
    tx.change(operation, waiting_for=None, wake_at=None)


def drop_signal(tx: Transaction, operation: Locked, name: str) -> bool:
    """Remove the waits for a signal that has come, and return whether there were any."""
    waits = operation.waiting_for or []
    rest = [each for each in waits if (each["kind"], each["name"]) != ("signal", name)]
    if len(rest) < len(waits):
        tx.change(operation, waiting_for=rest)
    return len(rest) < len(waits)


def drop_child(tx: Transaction, operation: Locked, child_id: str) -> bool:
    """Remove a child that has ended.

    Returns whether that ends a join, and the job should wake now.
    """
    waits = operation.waiting_for or []
    if (joins := next((each for each in waits if each["kind"] == "child"), None)) is None:
        return False
    its = awaited_children.c.operation_id == operation.operation_id
    ended = awaited_children.delete().where(its, awaited_children.c.child_id == child_id)
    keys = tx.execute(ended.returning(awaited_children.c.key)).scalars().all()
    others = select(awaited_children.c.key).where(its).limit(1)
    ended_joins = sum(not tx.execute(others.filter_by(key=key)).first() for key in keys)
    if not ended_joins or operation.status is not Status.SUSPENDED:
        return False
    left = joins | {"open": joins["open"] - ended_joins}
    tx.change(operation, waiting_for=[left if each is joins else each for each in waits])
    return _is_worth_a_wake(tx, operation, left["joins"], left["open"])


def _is_worth_a_wake(tx: Transaction, operation: Locked, joins: int, open_joins: int) -> bool:
    """Whether enough joins have ended to wake the job now.

    If not, it is set to wake a little later.
    """
    if joins <= _FEW_JOINS or open_joins <= joins / 2:
        return True
    set_wake(tx, operation, tx.after(joins * _DELAY_SECONDS_PER_JOIN))
    return False


def next_signal(tx: Transaction, operation: Locked, wait: Awaited) -> Row[*tuple[Any, ...]] | None:
    """Return the next signal for a wait.

    One that came after the timeout is left for a later wait, however late the job wakes.
    """
    kept = select(signals).filter_by(
        operation_id=operation.operation_id, name=wait.name, taken_in=None
    )
    first = tx.execute(kept.order_by(signals.c.number).limit(1)).first()
    return first if first and (wait.until is None or first.sent_at <= wait.until) else None


def _still_running(tx: Transaction, operation: Locked, child_ids: Sequence[str]) -> set[str]:
    """Return which of the children that the operation joins have not ended.

    A child that ends always tells its own parent. It tells another joiner only if it finds that
    joiner's row, so the children of other parents are locked here.
    """
    rows = _children(tx, child_ids)
    locked = tx.lock(
        row.operation_id for row in rows if row.parent not in (None, operation.operation_id)
    )
    statuses = {row.operation_id: Status(row.status) for row in rows}
    statuses |= {child.operation_id: child.status for child in locked}
    return {name for name, status in statuses.items() if not status.finished}


def have_ended(tx: Transaction, child_ids: Sequence[str]) -> bool:
    return all(Status(row.status).finished for row in _children(tx, child_ids))


def _children(tx: Transaction, child_ids: Sequence[str]) -> Sequence[Row[*tuple[Any, ...]]]:
    if not child_ids:
        return []
    found = select(*operations.c["operation_id", "status", "parent"])
    return tx.execute(found.where(bulk.among(tx, operations.c.operation_id, child_ids))).all()
