"""What nobody else would notice: lost workers, expired questions, due retries and lost messages.

Each has a look, which locks nothing, and a remedy, which checks again under the locks and skips
rows that are locked. So an idle sweep writes nothing, and a frozen process holds no sweep up.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import func, select

from holdover.ledger import life_locks, lifecycle, questions, tables
from holdover.ledger.attempts import DEATHS_TO_FAIL
from holdover.ledger.tables import attempts, operations, workers
from holdover.ledger.transaction import Locked, Queue, Transaction

CUT_LEASE_SECONDS = 1
# How long a message may take from the commit to the queue, or from the queue to the claim.
_TRANSIT_SECONDS = 2
_FULL_QUEUE = 1000
_ROWS_PER_SWEEP = 500
_REMEMBER_WORKERS_SECONDS = 86400


@dataclass(frozen=True)
class LostAttempt:
    operation_id: str
    token: int
    task_id: str | None


@dataclass(frozen=True)
class LostWorker:
    name: str
    host: str
    attempts: Sequence[LostAttempt]


def missing_workers(tx: Transaction) -> list[str]:
    """Workers whose leases have ended, or whose lock has been freed."""
    has_jobs = select(operations.c.number).where(operations.c.worker_id == workers.c.worker_id)
    rows = tx.execute(
        select(workers.c.worker_id, workers.c.holds_lock, workers.c.lease_ends_at).where(
            (workers.c.status == "alive") | has_jobs.exists()
        )
    ).all()
    freed = life_locks.freed(tx, [row.worker_id for row in rows if row.holds_lock])
    return [row.worker_id for row in rows if row.lease_ends_at <= tx.now or row.worker_id in freed]


def recover_worker(tx: Transaction, worker_id: str) -> LostWorker | None:
    """Cut a missing worker's leases short or, if they have ended, queue its operations again."""
    found = select(workers).where(workers.c.worker_id == worker_id)
    worker = tx.execute(found.with_for_update(skip_locked=True)).first()
    if worker is None:
        return None
    if worker.lease_ends_at > tx.now:
        if worker.holds_lock and life_locks.freed(tx, [worker_id]):
            soon = min(worker.lease_ends_at, tx.after(CUT_LEASE_SECONDS))
            tx.update(workers, worker_id=worker_id, lease_ends_at=soon)
        return None
    held = select(operations.c.operation_id).where(operations.c.worker_id == worker_id)
    jobs = tx.execute(held).scalars().all()
    lost = [
        _recover(tx, operation, worker.name, ran_alone=len(jobs) == 1)
        for operation in tx.lock(jobs, skip_locked=True)
        if operation.worker_id == worker_id
    ]
    if worker.status == "alive":
        tx.update(workers, worker_id=worker_id, status="lost")
    life_locks.remove_lock_file(tx, worker_id)
    return LostWorker(worker.name, worker.host, lost)


def _recover(tx: Transaction, operation: Locked, worker: str, *, ran_alone: bool) -> LostAttempt:
    task = select(attempts.c.task_id).where(
        attempts.c.operation_id == operation.operation_id, attempts.c.token == operation.token
    )
    lost = LostAttempt(operation.operation_id, operation.token, tx.execute(task).scalar())
    tx.change(operation, deaths=operation.deaths + 1)
    if operation.deaths < DEATHS_TO_FAIL or not ran_alone:
        lifecycle.requeue(tx, operation, "worker_lost", worker=worker, attempt=operation.token)
    else:
        lifecycle.fail(
            tx,
            operation,
            f"{DEATHS_TO_FAIL} workers in a row died while running this job, the last of them "
            f"{worker}. It may crash them or use up their memory: read their logs, mend the "
            "cause, then run `holdover retry`.",
        )
    return lost


def forget_old_workers(tx: Transaction) -> None:
    has_jobs = select(operations.c.number).where(operations.c.worker_id == workers.c.worker_id)
    old = workers.c.lease_ends_at < tx.after(-_REMEMBER_WORKERS_SECONDS)
    tx.execute(workers.delete().where(old, ~has_jobs.exists()))


def with_expired_questions(tx: Transaction) -> Sequence[str]:
    due = select(tables.questions.c.operation_id).where(
        questions.IS_OPEN, tables.questions.c.expires_at <= tx.now
    )
    oldest = due.order_by(tables.questions.c.expires_at).limit(_ROWS_PER_SWEEP)
    return tx.execute(oldest).scalars().all()


def expire_questions(tx: Transaction, operation_ids: Sequence[str]) -> None:
    for operation in tx.lock(operation_ids, skip_locked=True):
        questions.expire_due(tx, operation)


def has_due(tx: Transaction, queue: Queue) -> bool:
    due = select(operations.c.number).where(
        operations.c.queue == queue, operations.c.due_at <= tx.now
    )
    return tx.execute(due.limit(1)).first() is not None


def unpublished(tx: Transaction, queue: Queue, length: int, agents: Collection[str]) -> list[str]:
    """Due operations that have no message on `queue`, which holds `length` messages.

    If more were published than the queue holds, the difference was lost. A queue is taken in
    order, so the lost ones are the oldest. A queue that is merely long yields nothing.
    """
    due = (operations.c.queue == queue) & (operations.c.due_at <= tx.now)
    published = select(func.count(operations.c.published_at)).where(due)
    missing = tx.execute(published).scalar_one() - length
    mine = (
        select(operations.c.operation_id)
        .where(due, operations.c.agent.in_(agents))
        .order_by(operations.c.published_at, operations.c.due_at)
    )
    found: list[str] = []
    for condition, wanted in (
        (operations.c.published_at <= tx.after(-_TRANSIT_SECONDS), missing),
        (operations.c.published_at.is_(None), _FULL_QUEUE - length),
    ):
        if wanted > 0:
            found += tx.execute(mine.where(condition).limit(min(wanted, _ROWS_PER_SWEEP))).scalars()
    return found


def publish_again(tx: Transaction, operation_ids: Sequence[str]) -> None:
    for operation in tx.lock(operation_ids, skip_locked=True):
        due = operation.due_at is not None and operation.due_at <= tx.now
        published_at = operation.published_at
        if due and (published_at is None or published_at <= tx.after(-_TRANSIT_SECONDS)):
            lifecycle.publish(tx, operation)
