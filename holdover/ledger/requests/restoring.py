"""Makes a ledger that has come back from a backup safe to run."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select

from holdover.errors import Conflict
from holdover.ledger import lifecycle
from holdover.ledger.auth import identities
from holdover.ledger.fleet import restores, workers
from holdover.ledger.limits import tickets
from holdover.ledger.sql import tables
from holdover.ledger.sql.tables import operations, schedules
from holdover.ledger.sql.transaction import Transaction
from holdover.records import EventKind, Status


@dataclass(frozen=True)
class Report:
    at: datetime
    # The backup's last change of an operation's status, which tells how old it is.
    last_change: datetime | None
    unfinished: int
    requeued: int
    resubmits_until: datetime | None


def after_restore(tx: Transaction, resubmits_for: timedelta | None = None) -> Report:
    """Record a restore. One row marks every operation, and each learns of it when it is claimed."""
    earlier = restores.latest(tx)
    if earlier:
        _refuse_beside_workers(tx, earlier)
    ends = [earlier and earlier.resubmits_until, resubmits_for and tx.now + resubmits_for]
    resubmits_until = max((end for end in ends if isinstance(end, datetime)), default=None)
    last_change = tx.execute(select(func.max(operations.c.updated_at))).scalar()
    _shut_out_workers(tx)
    requeued = _requeue_running(tx)
    tx.insert(
        tables.restores,
        restore_id=f"r_{secrets.token_hex(8)}",
        at=tx.now,
        last_operation=tx.execute(select(func.max(operations.c.number))).scalar() or 0,
        resubmits_until=resubmits_until,
    )
    tx.execute(schedules.update().values(since=tx.now))
    # The backup may hold sessions that have since ended, and links that have been used.
    identities.end_sessions(tx, None)
    unfinished = select(func.count()).select_from(operations).where(lifecycle.IS_UNFINISHED)
    count = tx.execute(unfinished).scalar_one()
    return Report(tx.now, last_change, count, requeued, resubmits_until)


def _refuse_beside_workers(tx: Transaction, earlier: restores.Restore) -> None:
    """Refuse if workers have started since the last restore, as this is most likely a repeat."""
    if alive := [each.name for each in workers.everyone(tx) if each.status == "alive"]:
        raise Conflict(
            f"A restore was recorded at {earlier.at:%Y-%m-%d %H:%M:%S} UTC, and workers have "
            f"started since, such as {alive[0]}. Nothing was changed. If the database has been "
            "restored once more, stop the workers at once, and run this again."
        )


def _shut_out_workers(tx: Transaction) -> None:
    living = tables.workers.update().where(workers.IS_ALIVE)
    ended = living.values(status="lost", lease_ends_at=tx.now)
    for worker_id in tx.execute(ended.returning(tables.workers.c.worker_id)).scalars().all():
        tickets.give_up_for_worker(tx, worker_id)


def _requeue_running(tx: Transaction) -> int:
    """Queue the running jobs again. Unlike a sweep, this counts no death against them."""
    leased = select(operations.c.operation_id).where(operations.c.worker_id.is_not(None))
    locked = tx.lock(tx.execute(leased).scalars())
    running = [each for each in locked if each.status is Status.RUNNING]
    for operation in running:
        lifecycle.requeue(tx, operation, EventKind.RESTORED)
    return len(running)
