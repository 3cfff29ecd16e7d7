"""Where a run of the Agent Server's API begins and ends: it is a stretch of an operation."""

import uuid
from typing import Any

from sqlalchemy import func, select

from holdover.ledger import deliveries, open_questions
from holdover.ledger.sql.agent_server_tables import api_threads, runs
from holdover.ledger.sql.tables import checkpoints, inputs
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.records import Status

# No webhook's name has a slash.
WEBHOOK_CHANNEL = "runs/"

# The status of its runs, and of their thread, when an operation ends or asks.
_STATUSES = {
    Status.COMPLETED: ("success", "idle"),
    Status.WAITING: ("success", "idle"),
    Status.CANCELLED: ("interrupted", "idle"),
    Status.FAILED: ("error", "error"),
    Status.EXPIRED: ("timeout", "error"),
}
_CARRIED_ON = ("assistant_id", "metadata", "kwargs", "multitask_strategy")


def follow(tx: Transaction, operation: Locked) -> None:
    """End or begin an operation's runs after a change of its status."""
    if operation.status.settled:
        _end(tx, operation)
    elif not operation.open_runs:  # The operation was answered or retried outside this API.
        carry_on(tx, operation, operation.operation_id, str(uuid.uuid4()))


def begin(tx: Transaction, operation: Locked, run_id: str, **details: Any) -> dict[str, Any]:
    """Add a run to an operation, and return its row. `details` has the keys of `_CARRIED_ON`."""
    is_first = run_id == operation.operation_id
    row: dict[str, Any] = details | {
        "run_id": run_id,
        "thread": operation.thread,
        "operation_id": operation.operation_id,
        "after_event": operation.event_count,
        "after_token": operation.token,
        "after_checkpoint": None if is_first else _last_checkpoint(tx, operation),
        "is_hidden": False,
        "created_at": tx.now,
        "updated_at": tx.now,
    }
    tx.insert(runs, **row)
    has_webhook = bool(details["kwargs"].get("webhook"))
    tx.change(operation, open_runs=(operation.open_runs or {}) | {run_id: has_webhook})
    tx.update(api_threads, thread=operation.thread, updated_at=tx.now, state_updated_at=tx.now)
    return row


def carry_on(tx: Transaction, operation: Locked, earlier_id: str, run_id: str) -> None:
    """Begin a run like the last one of the operation `earlier_id`, if that had any."""
    theirs = select(*runs.c[_CARRIED_ON]).where(runs.c.operation_id == earlier_id)
    if last := tx.execute(theirs.order_by(runs.c.after_event.desc()).limit(1)).first():
        begin(tx, operation, run_id, **last._asdict())
        settings = select(inputs.c.run_settings).filter_by(operation_id=earlier_id)
        renamed = tx.execute(settings).scalar_one() | {"run_id": run_id}
        tx.update(inputs, operation_id=operation.operation_id, run_settings=renamed)


def _end(tx: Transaction, operation: Locked) -> None:
    of_runs, of_thread = _STATUSES[operation.status]
    if operation.status is Status.CANCELLED and operation.open_runs and operation.token:
        of_thread = "interrupted"  # A run without input would continue from there.
    ended = {"last_event": operation.event_count, "final_status": of_runs, "updated_at": tx.now}
    if operation.status is Status.WAITING:
        ended["question_keys"] = [row.key for row in open_questions.of(tx, operation)]
    for run_id, has_webhook in (operation.open_runs or {}).items():
        tx.update(runs, run_id=run_id, **ended)
        if has_webhook:
            deliveries.add(
                tx, WEBHOOK_CHANNEL, operation.operation_id, operation.event_count, run_id
            )
    tx.change(operation, open_runs={})
    times = {"updated_at": tx.now, "state_updated_at": tx.now}
    tx.update(api_threads, thread=operation.thread, resting_status=of_thread, **times)


def _last_checkpoint(tx: Transaction, operation: Locked) -> int:
    newest = select(func.max(checkpoints.c.number)).filter_by(
        thread_id=operation.thread_id, namespace=""
    )
    return tx.execute(newest).scalar() or 0
