"""How the attempts behind Celery's tasks stand, for Flower."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, select

from holdover.ledger.fleet import workers
from holdover.ledger.sql import tables
from holdover.ledger.sql.tables import attempts, events, operations
from holdover.ledger.sql.transaction import Transaction
from holdover.records import EventKind

RUNNING, LOST = "running", "lost"
_ENDINGS = {
    EventKind.COMPLETED: "completed",
    EventKind.PARKED: "parked",
    EventKind.SUSPENDED: "waiting",
    EventKind.HANDED_BACK: "handed back",
    EventKind.BACKED_OFF: "backed off",
    EventKind.CANCELLED: "cancelled",
    EventKind.FAILED: "failed",
    EventKind.EXPIRED: "expired",
    EventKind.WORKER_LOST: LOST,
    EventKind.RESTORED: LOST,
}
_IDS_PER_QUERY = 500


@dataclass(frozen=True)
class Outcome:
    word: str
    # A worker whose lease has ended may still renew it, until a sweep takes its jobs.
    is_final: bool = True
    # These two may be private, so not every viewer is shown them.
    message: str | None = None
    by: str | None = None


@dataclass(frozen=True)
class RunningTask:
    task_id: str
    operation_id: str
    queue: str
    started_at: datetime
    worker: str
    host: str


def running_tasks(tx: Transaction) -> list[RunningTask]:
    current = (attempts.c.operation_id == operations.c.operation_id) & (
        attempts.c.token == operations.c.token
    )
    running = (
        select(attempts.c.task_id, *operations.c["operation_id", "queue"], attempts.c.started_at)
        .add_columns(*tables.workers.c["name", "host"])
        .join_from(operations, attempts, current)
        .join(tables.workers, tables.workers.c.worker_id == operations.c.worker_id)
        .where(operations.c.worker_id.is_not(None), attempts.c.task_id.is_not(None))
    )
    return [RunningTask(*row) for row in tx.execute(running)]


def of_tasks(tx: Transaction, operation_of: Mapping[str, str]) -> dict[str, Outcome]:
    """Return each Celery task's outcome by its ID.

    A task that has claimed nothing, or whose operation was pruned, is left out.
    """
    ids = sorted(set(operation_of.values()))
    found: dict[str, Outcome] = {}
    for start in range(0, len(ids), _IDS_PER_QUERY):
        found |= _of_some(tx, ids[start : start + _IDS_PER_QUERY], operation_of)
    return found


def _of_some(
    tx: Transaction, ids: Collection[str], task_ids: Collection[str]
) -> dict[str, Outcome]:
    rows = tx.execute(
        select(attempts, operations.c.worker_id, operations.c.token.label("latest_token"))
        .join_from(attempts, operations, attempts.c.operation_id == operations.c.operation_id)
        .where(attempts.c.operation_id.in_(ids))
        .order_by(attempts.c.token)
    )
    # A message that came twice may have made two attempts. The later one counts.
    latest = {row.task_id: row for row in rows if row.task_id in task_ids}
    running = {task: row for task, row in latest.items() if _is_running(row)}
    alive = workers.living_ids(tx)
    endings = _endings(tx, {row.operation_id for row in latest.values() if not _is_running(row)})
    return {
        task: ending
        for task, row in latest.items()
        if (ending := endings.get((row.operation_id, row.token)))
    } | {
        task: Outcome(RUNNING if row.worker_id in alive else LOST, is_final=False)
        for task, row in running.items()
    }


def _is_running(attempt: Row[*tuple[Any, ...]]) -> bool:
    return attempt.worker_id is not None and attempt.token == attempt.latest_token


def _endings(tx: Transaction, ids: Collection[str]) -> dict[tuple[str, int], Outcome]:
    """Return each attempt's ending, the first after its claim, by operation ID and token."""
    history = (
        select(*events.c["operation_id", "kind", "data"])
        .where(events.c.operation_id.in_(ids), events.c.kind.in_([EventKind.CLAIMED, *_ENDINGS]))
        .order_by(events.c.number)
    )
    tokens: dict[str, int] = {}
    found: dict[tuple[str, int], Outcome] = {}
    for operation_id, kind, data in tx.execute(history):
        if kind == EventKind.CLAIMED:
            tokens[operation_id] = data["attempt"]
        else:
            by = data.get("by") or data.get("user")
            ending = Outcome(_ENDINGS[kind], message=data.get("message"), by=by)
            found.setdefault((operation_id, tokens.get(operation_id, 0)), ending)
    return found
