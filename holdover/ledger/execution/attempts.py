"""Claims an operation, and ends the attempt. A stale lease gets LeaseLost."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, exists, select

from holdover.ledger import lifecycle
from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import CallRecord
from holdover.ledger.execution import calls, parked_runs, replies
from holdover.ledger.fleet import restores, workers
from holdover.ledger.fleet.workers import Identity
from holdover.ledger.limits import tickets
from holdover.ledger.questions import asking, consents
from holdover.ledger.questions.asks import Answer, Ask
from holdover.ledger.sql.tables import attempts, checkpoints, forks, inputs, operations
from holdover.ledger.sql.transaction import Lease, Locked, Transaction
from holdover.ledger.state import leaked_secrets
from holdover.ledger.streams import batches
from holdover.ledger.waits import awaited
from holdover.ledger.waits.awaited import Awaited
from holdover.records import EventKind, Result, Status, Usage
from holdover.run_settings import RunSettings

DEATHS_TO_SUSPECT = 3
DEATHS_TO_FAIL = 2 * DEATHS_TO_SUSPECT
_SHORTEST_BACKOFF_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 30
_LONGEST_WAIT_SECONDS = 86400

_INPUT = select(
    *inputs.c["input", "context", "traceparent", "stream", "run_settings"],
    restores.LATEST_ID.label("restore_id"),
    exists().where(forks.c.thread_id == bindparam("thread_id")).label("has_forks"),
    exists().where(checkpoints.c.thread_id == bindparam("thread_id")).label("has_state"),
    leaked_secrets.THREAD_HAS_ANY.label("has_secrets"),
).where(inputs.c.operation_id == bindparam("id"))


@dataclass(frozen=True)
class Claim:
    """All that an attempt knows at its start."""

    lease: Lease
    agent: str
    user: str | None
    thread: str | None
    thread_id: str
    input: dict[str, Any]
    context: dict[str, Any]
    traceparent: str | None
    stream: bool
    stream_notes: batches.Notes
    # For a streaming job: secrets in its state, which this worker's variables may no longer have.
    leaked_secrets: Mapping[str, str]
    # True if the job is a fork, or shares its thread with one.
    has_forks: bool
    parent: str | None
    calls: Mapping[str, CallRecord]
    answers: Mapping[str, Answer]
    replies: Sequence[bytes]
    resumed_token: int
    model_calls: int
    claimed_at: datetime
    # True if one more death fails the job. It then runs alone, so that a death is surely its doing.
    is_last_try: bool
    # Set if the job may have made calls that a restore from a backup has erased.
    restore: restores.Restore | None = None
    run_settings: RunSettings | None = None
    # Whether it, or an operation before it on its thread, has stored a checkpoint.
    has_state: bool = True


def claim(
    tx: Transaction, operation_id: str, worker: Identity, task_id: str | None = None
) -> Claim | None:
    """Claim an operation, or return None if it is not due or this worker cannot run it.

    A message may come twice.
    """
    operation = tx.operation(operation_id)
    lifecycle.expire_if_overdue(tx, operation)
    if operation.due_at is None or operation.due_at > tx.now:
        return None
    if operation.agent not in worker.agents:
        lifecycle.pass_on(tx, operation)
        if operation.tickets and not workers.any_has(tx, operation.agent):
            # A job that no worker can run must not keep its user's other jobs waiting.
            tickets.give_up(tx, operation)
        return None
    given = tx.connection.execute(
        _INPUT, {"id": operation_id, "thread_id": operation.thread_id}
    ).one()
    if given.restore_id != worker.restore_id or not tickets.take(tx, operation):
        return None
    if operation.deaths >= DEATHS_TO_SUSPECT and _runs_a_suspect(tx, worker):
        lifecycle.make_due(tx, operation, _SHORTEST_BACKOFF_SECONDS)
        return None
    first = operation.token == 0
    token = operation.token + 1
    # An earlier attempt's secret may be among the writes that this transaction holds back.
    needs_secrets = given.stream and (given.has_secrets or not first)
    claimed = Claim(
        lease=Lease(operation_id, token, worker.worker_id),
        agent=operation.agent,
        user=operation.user,
        thread=operation.thread,
        thread_id=operation.thread_id,
        input=given.input,
        context=given.context or {},
        traceparent=given.traceparent,
        stream=bool(given.stream),
        stream_notes=batches.notes_of(tx, operation_id) if given.stream and not first else {},
        leaked_secrets=leaked_secrets.of_thread(tx, operation.thread_id) if needs_secrets else {},
        has_forks=bool(given.has_forks),
        parent=operation.parent,
        calls={} if first else recorded.of_operation(tx, operation_id),
        answers={} if first else asking.answers_in_force(tx, operation_id),
        replies=[] if first else replies.of_operation(tx, operation_id),
        resumed_token=operation.resumed_token,
        model_calls=operation.model_calls,
        claimed_at=tx.now,
        is_last_try=operation.deaths >= DEATHS_TO_FAIL - 1,
        restore=restores.affecting(tx, operation_id) if given.restore_id else None,
        has_state=bool(given.has_state),
        run_settings=given.run_settings and RunSettings(**given.run_settings),
    )
    lifecycle.move(
        tx, operation, Status.RUNNING, EventKind.CLAIMED, attempt=token, worker=worker.name
    )
    tx.change(operation, token=token, worker_id=worker.worker_id)
    tx.insert(
        attempts,
        operation_id=operation_id,
        token=token,
        task_id=task_id,
        started_at=tx.now,
    )
    return claimed


def begin_trace(tx: Transaction, lease: Lease, traceparent: str) -> None:
    """Store the trace of a job that was submitted outside of any, for later attempts to join."""
    tx.fence(lease)
    tx.update(inputs, operation_id=lease.operation_id, traceparent=traceparent)


def record_model_call(tx: Transaction, lease: Lease, usage: Usage) -> None:
    operation = tx.fence(lease)
    tx.change(
        operation,
        model_calls=operation.model_calls + usage.model_calls,
        input_tokens=operation.input_tokens + usage.input_tokens,
        output_tokens=operation.output_tokens + usage.output_tokens,
    )
    tx.record(
        operation,
        EventKind.MODEL_CALLED,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
    )


def complete(tx: Transaction, lease: Lease, result: Result) -> None:
    operation = tx.fence(lease)
    tx.change(operation, result=vars(result))
    lifecycle.move(tx, operation, Status.COMPLETED, EventKind.COMPLETED)


def fail(
    tx: Transaction,
    lease: Lease,
    message: str,
    traceback: str | None = None,
    exception: tuple[str, str] | None = None,
) -> None:
    """Fail the job.

    `exception` has the error's name and text, which the clients of a run are told.
    """
    operation = tx.fence(lease)
    named = {"exception": exception} if exception and operation.open_runs else {}
    lifecycle.fail(tx, operation, message, traceback, **named)


def park(
    tx: Transaction,
    lease: Lease,
    asks: Sequence[Ask],
    checkpoint_id: str | None,
    ttl_seconds: float,
    waits: Sequence[Awaited] = (),
) -> None:
    operation = tx.fence(lease)
    lifecycle.note_progress(tx, operation)
    unanswered = [ask for ask in asks if not _is_answered_by_now(tx, lease, ask)]
    if parked_runs.answer_early(tx, operation, unanswered, checkpoint_id, ttl_seconds):
        unanswered = []
    has_come = bool(waits) and awaited.begin(tx, operation, waits)
    standing = parked_runs.standing_questions(tx, operation, unanswered)
    if unanswered and standing is not None:
        for ask in unanswered:
            if ask.key not in standing:
                asking.put(tx, operation, ask, checkpoint_id, ttl_seconds)
        if operation.wake_at:  # Only an answer can resume the job now.
            tx.change(operation, wake_at=None)
        lifecycle.move(tx, operation, Status.WAITING, EventKind.PARKED)
        parked_runs.give_way(tx, operation)
    elif asks or has_come or not waits:
        lifecycle.requeue(tx, operation, EventKind.HANDED_BACK)
    else:
        awaited.set_wake(tx, operation, *(each.until for each in waits))
        shown = operation.waiting_for
        lifecycle.move(tx, operation, Status.SUSPENDED, EventKind.SUSPENDED, waiting_for=shown)


def hand_back(tx: Transaction, lease: Lease) -> None:
    lifecycle.requeue(tx, tx.fence(lease), EventKind.HANDED_BACK)


def back_off(
    tx: Transaction, lease: Lease, message: str, at_least_seconds: float, retry_for_seconds: float
) -> bool:
    """Queue the job again after a transient error.

    Returns False if the errors have lasted so long that the job failed.
    """
    operation = tx.fence(lease)
    since = operation.failing_since or tx.now
    if (tx.now - since).total_seconds() >= retry_for_seconds:
        lifecycle.fail(
            tx,
            operation,
            f"Gave up after {retry_for_seconds:g} s of transient errors. The last one: {message} "
            "When that is fixed, `holdover retry` continues the job.",
        )
        return False
    seconds = min(max(_backoff_seconds(operation), at_least_seconds), _LONGEST_WAIT_SECONDS)
    # A job that only waited its turn has not begun to fail.
    failing_since = operation.failing_since if math.isinf(retry_for_seconds) else since
    tx.change(operation, failures=operation.failures + 1, failing_since=failing_since)
    lifecycle.requeue(
        tx,
        operation,
        EventKind.BACKED_OFF,
        after_seconds=seconds,
        seconds=round(seconds, 1),
        message=message,
    )
    return True


def _is_answered_by_now(tx: Transaction, lease: Lease, ask: Ask) -> bool:
    """Whether a lost worker's result, or a user's consent, has arrived since the attempt looked."""
    if ask.request_type == "consent":
        return consents.was_given_during(tx, lease, ask)
    return calls.has_been_settled(tx, ask)


def _backoff_seconds(operation: Locked) -> float:
    ceiling = min(_LONGEST_BACKOFF_SECONDS, 1.5 * 2 ** min(operation.failures, 10))
    return random.uniform(max(_SHORTEST_BACKOFF_SECONDS, ceiling / 2), ceiling)


def _runs_a_suspect(tx: Transaction, worker: Identity) -> bool:
    suspects = select(operations.c.number).where(
        operations.c.worker_id == worker.worker_id, operations.c.deaths >= DEATHS_TO_SUSPECT
    )
    return tx.execute(suspects.limit(1)).first() is not None
