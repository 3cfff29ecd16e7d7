"""When the ledger last came back from a backup, and whose calls it may have forgotten."""

from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import func, select

from holdover.ledger.sql.tables import operations, restores
from holdover.ledger.sql.transaction import Transaction


@dataclass(frozen=True)
class Restore:
    # The ID is random, as one backup can be restored twice.
    restore_id: str
    at: datetime
    # The number of the newest operation that the backup held.
    last_operation: int
    # A job that is submitted until then may be one that the backup forgot altogether.
    resubmits_until: datetime | None


class WorkerShutOut(Exception):
    """The worker began before a restore, so what it remembers is no longer true."""


_LATEST = select(*restores.c[tuple(each.name for each in fields(Restore))]).where(
    restores.c.number == select(func.max(restores.c.number)).correlate(None).scalar_subquery()
)
LATEST_ID = _LATEST.with_only_columns(restores.c.restore_id).scalar_subquery()


def latest(tx: Transaction) -> Restore | None:
    row = tx.execute(_LATEST).first()
    return Restore(*row) if row else None


def latest_id(tx: Transaction) -> str | None:
    return tx.execute(select(LATEST_ID)).scalar()


def affecting(tx: Transaction, operation_id: str) -> Restore | None:
    """The latest restore, if this operation may have made calls that the ledger has forgotten."""
    if (restore := latest(tx)) is None:
        return None
    wanted = select(*operations.c["number", "start_at", "created_at"])
    job = tx.execute(wanted.where(operations.c.operation_id == operation_id)).one()
    could_start = job.start_at is None or job.start_at <= restore.at
    was_in_backup = job.number <= restore.last_operation
    may_be_resubmitted = restore.resubmits_until and job.created_at <= restore.resubmits_until
    return restore if (was_in_backup and could_start) or may_be_resubmitted else None
