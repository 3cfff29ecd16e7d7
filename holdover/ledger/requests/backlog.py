"""The limit on one user's unfinished operations."""

from dataclasses import dataclass

from sqlalchemy import func, select

from holdover.errors import LimitExceeded, TooLarge
from holdover.ledger import lifecycle
from holdover.ledger.sql.tables import operations
from holdover.ledger.sql.transaction import Transaction

_LOCK_CLASS = 0x486F6C42
_RETRY_AFTER_SECONDS = 30


@dataclass(frozen=True)
class BacklogLimit:
    user: str
    most: int


def require_room(tx: Transaction, limit: BacklogLimit, new: int) -> None:
    """Refuse `new` more jobs before they are written. Only `enforce` is safe from races."""
    if new > limit.most:
        raise TooLarge(
            f"These are {new:,} new jobs, and a user may have {limit.most:,} unfinished "
            "(max_unfinished_jobs). Nothing was queued. Submit fewer at a time."
        )
    theirs = select(operations.c.status).where(
        operations.c.user == limit.user, lifecycle.IS_UNFINISHED
    )
    counted = select(func.count()).select_from(theirs.limit(limit.most + 1).subquery())
    if tx.execute(counted).scalar_one() + new > limit.most:
        raise LimitExceeded(
            f"That would give {limit.user!r} more than {limit.most:,} unfinished jobs "
            "(max_unfinished_jobs). Nothing was queued. Wait until some end, or cancel some.",
            "max_unfinished_jobs",
            _RETRY_AFTER_SECONDS,
        )


def enforce(tx: Transaction, limit: BacklogLimit | None) -> None:
    """Refuse a transaction whose jobs exceed the limit.

    Call it last, so that its lock causes no deadlock.
    """
    if limit is None:
        return
    if tx.connection.dialect.name == "postgresql":
        tx.execute(select(func.pg_advisory_xact_lock(_LOCK_CLASS, func.hashtext(limit.user))))
    require_room(tx, limit, 0)
