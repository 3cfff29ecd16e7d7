"""Finds the operations that must run before the runs that a job is waiting for can end."""

from collections.abc import Collection

from sqlalchemy import select

from holdover.ledger import lifecycle
from holdover.ledger.sql import bulk
from holdover.ledger.sql.agent_server_tables import runs
from holdover.ledger.sql.tables import operations
from holdover.ledger.sql.transaction import Transaction


def due_before(tx: Transaction, run_ids: Collection[str], agents: Collection[str]) -> list[str]:
    """Return these agents' due operations on the threads of those runs that have not ended."""
    threads = select(runs.c.thread).where(
        bulk.among(tx, runs.c.run_id, run_ids), runs.c.last_event.is_(None)
    )
    due = select(operations.c.operation_id).where(
        operations.c.thread.in_(threads),
        lifecycle.IS_UNFINISHED,
        operations.c.due_at <= tx.now,
        operations.c.agent.in_(agents),
    )
    return list(tx.execute(due.order_by(operations.c.number)).scalars())
