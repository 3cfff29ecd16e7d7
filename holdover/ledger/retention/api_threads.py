"""What retention has to do with the threads of the Agent Server's API."""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, exists, select, text

from holdover.ledger.metadata.terms import OF_CRONS, OF_THREADS
from holdover.ledger.sql.agent_server_tables import LISTED_SQL, api_threads, crons
from holdover.ledger.sql.tables import operations, pruned_threads, threads
from holdover.ledger.sql.transaction import Transaction

_AT_ONCE = 50


def has_a_cron(thread: Any) -> ColumnElement[bool]:
    """Return SQL for whether a thread has a cron.

    `thread` is a ledger name, or a column of them.
    """
    its = api_threads.alias("its")
    return exists().where(its.c.thread == thread, crons.c.thread_id == its.c.thread_id)


def close(tx: Transaction, thread: str, check_at: datetime | None = None) -> None:
    """Close a thread to new operations, and free its ID. The caller holds its lock."""
    tx.insert(pruned_threads, on_conflict="ignore", thread=thread)
    its = select(*api_threads.c["thread_id", "metadata"], threads.c.user).join(threads)
    locking = its.where(api_threads.c.thread == thread).with_for_update(of=api_threads)
    if (row := tx.execute(locking).first()) is None or row.thread_id is None:
        return
    OF_THREADS.remove(tx, thread, row.user, row.metadata)
    delete_crons(tx, crons.c.thread_id == row.thread_id)
    gone: dict[str, Any] = {"thread_id": None, "metadata": {}, "resting_status": "idle"}
    tx.update(api_threads, thread=thread, **gone, check_at=check_at, updated_at=tx.now)


def delete_crons(tx: Transaction, which: ColumnElement[bool]) -> None:
    deleting = crons.delete().where(which).returning(*crons.c["cron_id", "user", "metadata"])
    for cron_id, user, metadata in tx.execute(deleting).all():
        OF_CRONS.remove(tx, cron_id, user, metadata)


def close_unused(tx: Transaction, changed_before: datetime) -> int:
    """Close a batch of old threads on which nothing ever ran.

    Other threads are closed with their last operation.
    """
    is_unused = (
        ~exists().where(operations.c.thread == api_threads.c.thread),
        ~has_a_cron(api_threads.c.thread),
        api_threads.c.updated_at < changed_before,
    )
    found = select(api_threads.c.thread).where(text(LISTED_SQL), *is_unused)
    locking = found.add_columns(threads.c.user).join(threads).limit(_AT_ONCE)
    names = tx.execute(locking.with_for_update(key_share=True, skip_locked=True)).scalars().all()
    # A run or a cron may have come just before the lock.
    unused = tx.execute(found.where(api_threads.c.thread.in_(names))).scalars().all()
    for name in unused:
        close(tx, name)
    return len(unused)
