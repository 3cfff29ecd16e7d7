"""What nobody else would notice: lost workers, times that are up, due jobs and lost messages.

Each has a look, which locks nothing, and a remedy, which checks again under the locks and skips
rows that are locked. So an idle sweep writes nothing, and a frozen process holds no sweep up.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import (
    BigInteger,
    Text,
    bindparam,
    cast,
    func,
    literal_column,
    null,
    select,
    union_all,
)

from holdover.ledger import lifecycle, open_questions
from holdover.ledger.execution.attempts import DEATHS_TO_FAIL
from holdover.ledger.fleet import life_locks
from holdover.ledger.fleet.workers import IS_ALIVE, REMEMBER_SECONDS, any_has
from holdover.ledger.limits import admission, tickets
from holdover.ledger.questions import asking
from holdover.ledger.sql import listings, tables
from holdover.ledger.sql.tables import attempts, operations, workers
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.waits import awaited
from holdover.records import EventKind, WaitKind

# How long a live worker that has lost its advisory lock gets to renew.
CUT_LEASE_SECONDS = 0.6
# How long a message may take from the commit to the queue, or from the queue to the claim.
_TRANSIT_SECONDS = 2
_FULL_QUEUE = 1000
_ROWS_PER_SWEEP = 500
# Each worker watches several, because a watcher may itself be frozen.
_NEIGHBOURS = 3

_HAS_JOBS = (
    select(operations.c.number)
    .where(operations.c.worker_id == workers.c.worker_id, operations.c.worker_id.is_not(None))
    .exists()
)
_SIGNS_OF_LIFE = select(
    *workers.c["worker_id", "holds_lock", "lease_ends_at"], _HAS_JOBS.label("has_jobs")
)
_ROLL = _SIGNS_OF_LIFE.where(IS_ALIVE | _HAS_JOBS)
_IN_RING = _SIGNS_OF_LIFE.where(IS_ALIVE).order_by(workers.c.worker_id)
_NEXT_IN_RING = union_all(
    *(
        select(_IN_RING.where(side).limit(literal_column(str(_NEIGHBOURS + 1))).subquery())
        for side in (workers.c.worker_id >= bindparam("me"), workers.c.worker_id < bindparam("me"))
    )
)
_EXPIRED = (
    select(tables.questions.c.operation_id)
    .where(open_questions.IS_OPEN, tables.questions.c.expires_at <= bindparam("now"))
    .order_by(tables.questions.c.expires_at)
    .limit(literal_column(str(_ROWS_PER_SWEEP)))
)
_OVERDUE = (
    select(operations.c.operation_id)
    .where(operations.c.deadline <= bindparam("now"))
    .order_by(operations.c.deadline)
    .limit(literal_column(str(_ROWS_PER_SWEEP)))
)
_TO_WAKE = union_all(
    *(
        select(due.limit(literal_column(str(_ROWS_PER_SWEEP))).subquery())
        for due in (
            select(*tables.wakeups.c["parent", "child_id", "number"]).order_by(
                tables.wakeups.c.number
            ),
            select(
                operations.c.operation_id,
                cast(null(), Text).label("child_id"),
                cast(null(), BigInteger).label("row"),
            )
            .where(operations.c.wake_at <= bindparam("now"))
            .order_by(operations.c.wake_at),
        )
    )
)
_NEXT_QUEUE = listings.next_value(operations.c.queue, operations.c.due_at.is_not(None))
# The order is the index's. With a limit and no order, PostgreSQL would scan the table.
_DUE = (
    select(operations.c.due_at)
    .where(operations.c.queue == bindparam("queue"), operations.c.due_at <= bindparam("now"))
    .order_by(operations.c.published_at, operations.c.due_at)
)
_PUBLISHED = _DUE.where(operations.c.published_at.is_not(None))
_UNPUBLISHED = _DUE.where(operations.c.published_at.is_(None))
# The two kinds are queried apart, so that neither walks past retries that are not due yet.
_HAS_DUE = select(
    func.coalesce(
        *(due.limit(literal_column("1")).scalar_subquery() for due in (_PUBLISHED, _UNPUBLISHED))
    ).is_not(None)
)
_COUNT_PUBLISHED = select(func.count()).select_from(_PUBLISHED.limit(bindparam("most")).subquery())


@dataclass(frozen=True)
class SignsOfLife:
    worker_id: str
    holds_lock: bool
    lease_ends_at: datetime
    has_jobs: bool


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
    # False if another sweep has found it lost already.
    is_news: bool


def missing_workers(tx: Transaction) -> list[str]:
    """Workers whose leases have ended, or whose lock has been freed."""
    return missing_among(tx, [SignsOfLife(*row) for row in tx.execute(_ROLL)])


def neighbourhood(tx: Transaction, worker_id: str) -> list[SignsOfLife]:
    """The worker and the next few, in a ring of the living, ordered by ID.

    However many die at once, one of them comes right after a survivor.
    """
    rows = tx.execute(_NEXT_IN_RING, {"me": worker_id}).all()
    rows = sorted(rows, key=lambda row: (row.worker_id < worker_id, row.worker_id))
    return [SignsOfLife(*row) for row in rows[: _NEIGHBOURS + 1]]


def count_living(tx: Transaction) -> int:
    return int(tx.execute(select(func.count()).select_from(workers).where(IS_ALIVE)).scalar_one())


def missing_among(tx: Transaction, rows: Sequence[SignsOfLife]) -> list[str]:
    """Return those of the workers whose leases have ended, or whose lock has been freed."""
    freed = life_locks.freed(tx, [row.worker_id for row in rows if row.holds_lock])
    return [row.worker_id for row in rows if row.lease_ends_at <= tx.now or row.worker_id in freed]


def recover_worker(tx: Transaction, worker_id: str) -> LostWorker | None:
    """Queue a missing worker's operations again or, if it may yet renew, cut its leases short."""
    found = select(workers).where(workers.c.worker_id == worker_id)
    worker = tx.execute(found.with_for_update(skip_locked=True)).first()
    if worker is None:
        return None
    if worker.lease_ends_at > tx.now:
        if not (worker.holds_lock and life_locks.freed(tx, [worker_id])):
            return None
        ends_at = tx.after(0 if life_locks.freed_means_dead(tx) else CUT_LEASE_SECONDS)
        if ends_at < worker.lease_ends_at:
            tx.update(workers, worker_id=worker_id, lease_ends_at=ends_at)
        if ends_at > tx.now:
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
    tickets.give_up_for_worker(tx, worker_id)
    life_locks.remove_lock_file(tx, worker_id)
    return LostWorker(worker.name, worker.host, lost, is_news=worker.status == "alive")


def _recover(tx: Transaction, operation: Locked, worker: str, *, ran_alone: bool) -> LostAttempt:
    task = select(attempts.c.task_id).where(
        attempts.c.operation_id == operation.operation_id, attempts.c.token == operation.token
    )
    lost = LostAttempt(operation.operation_id, operation.token, tx.execute(task).scalar())
    tx.change(operation, deaths=operation.deaths + 1)
    if operation.deaths < DEATHS_TO_FAIL or not ran_alone:
        lifecycle.requeue(
            tx, operation, EventKind.WORKER_LOST, worker=worker, attempt=operation.token
        )
    else:
        lifecycle.fail(
            tx,
            operation,
            f"{DEATHS_TO_FAIL} workers in a row died while running this job, the last of them "
            f"{worker}. It may crash them or use up their memory: read their logs, fix the "
            "cause, then run `holdover retry`.",
        )
    return lost


def forget_old_workers(tx: Transaction) -> None:
    old = workers.c.lease_ends_at < tx.after(-REMEMBER_SECONDS)
    tx.execute(workers.delete().where(old, ~_HAS_JOBS))


def out_of_time(tx: Transaction) -> list[str]:
    """Operations whose deadline has passed, or one of whose questions has expired."""
    now = {"now": tx.now}
    return [*tx.execute(_OVERDUE, now).scalars(), *tx.execute(_EXPIRED, now).scalars()]


def expire(tx: Transaction, operation_ids: Sequence[str]) -> None:
    for operation in tx.lock(operation_ids, skip_locked=True):
        asking.expire_due(tx, operation)


def to_wake(tx: Transaction) -> list[tuple[str, str | None, int | None]]:
    """Operations whose time has come, and parents with a child's end and the number of its row."""
    return [tuple(row) for row in tx.execute(_TO_WAKE, {"now": tx.now})]


def wake(tx: Transaction, due: Sequence[tuple[str, str | None, int | None]]) -> None:
    free = tx.lock((name for name, _, _ in due), skip_locked=True)
    for operation in free:
        if operation.wake_at and operation.wake_at <= tx.now:
            cause: WaitKind = "time" if awaited.has_timed_out(tx, operation) else "child"
            lifecycle.wake(tx, operation, cause)
    names = {operation.operation_id for operation in free}  # A busy parent is tried only once.
    ended = ((name, child, row) for name, child, row in due if child and name in names)
    told = [row for name, child, row in ended if lifecycle.tell_parent(tx, name, child)]
    if told:
        tx.execute(tables.wakeups.delete().where(tables.wakeups.c.number.in_(told)))


def handovers(tx: Transaction) -> list[tuple[int, str]]:
    return [(number, thread) for number, thread in tx.execute(select(tables.handovers))]


def hand_over(tx: Transaction, waiting: Sequence[tuple[int, str]]) -> None:
    done = [number for number, thread in waiting if lifecycle.release_successor(tx, thread)]
    tx.execute(tables.handovers.delete().where(tables.handovers.c.number.in_(done)))


def stranded(tx: Transaction, lines: Sequence[str]) -> list[str]:
    """Admitted jobs that no living worker can run, and that would keep the others waiting."""
    agent_of = admission.passed_on(tx, lines)
    unserved = {agent for agent in set(agent_of.values()) if not any_has(tx, agent)}
    return [operation_id for operation_id, agent in agent_of.items() if agent in unserved]


def set_aside(tx: Transaction, operation_ids: Sequence[str]) -> None:
    """Take the operations out of their lines.

    They stay due, and line up when a worker takes them.
    """
    for operation in tx.lock(operation_ids, skip_locked=True):
        if operation.due_at is not None:
            tickets.give_up(tx, operation)


def queues_with_due(tx: Transaction, among: Collection[str]) -> list[str]:
    return [
        queue
        for queue in listings.distinct_values(tx, _NEXT_QUEUE)
        if queue in among and tx.execute(_HAS_DUE, {"queue": queue, "now": tx.now}).scalar()
    ]


def unpublished(tx: Transaction, queue: str, length: int) -> list[str]:
    """Due operations that have no message on `queue`, which holds `length` messages.

    If more were published than the queue holds, the difference was lost. A queue is taken in
    order, so the lost ones are the oldest. A queue that is merely long yields nothing.
    """
    due = {"queue": queue, "now": tx.now}
    published = tx.execute(_COUNT_PUBLISHED, due | {"most": length + _ROWS_PER_SWEEP}).scalar_one()
    missing = published - length
    ids = _DUE.with_only_columns(operations.c.operation_id)
    found: list[str] = []
    for condition, wanted in (
        (operations.c.published_at <= tx.after(-_TRANSIT_SECONDS), missing),
        (operations.c.published_at.is_(None), _FULL_QUEUE - length),
    ):
        if wanted > 0:
            oldest = ids.where(condition).limit(min(wanted, _ROWS_PER_SWEEP))
            found += tx.execute(oldest, due).scalars()
    return found


def sweeps_between_counts(length: int) -> int:
    """Return how many sweeps to skip, as `unpublished` is costly on a long queue.

    That costs no job much time: a full queue gets no new messages, and one that replaces a lost
    one has the whole queue ahead of it.
    """
    return 0 if length < _FULL_QUEUE else length // _ROWS_PER_SWEEP


def publish_again(tx: Transaction, operation_ids: Sequence[str]) -> bool:
    """Publish the operations that are still due.

    Returns whether limits held back so many that jobs with room may be waiting behind them.
    """
    for operation in (locked := tx.lock(operation_ids, skip_locked=True)):
        due = operation.due_at is not None and operation.due_at <= tx.now
        published_at = operation.published_at
        if due and (published_at is None or published_at <= tx.after(-_TRANSIT_SECONDS)):
            lifecycle.publish(tx, operation)
    return sum(each.due_at is None for each in locked) > _ROWS_PER_SWEEP // 2
