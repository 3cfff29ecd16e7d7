"""For whom a run ran, and when it got to a worker."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select

from holdover.ledger.agent_server.records import Run
from holdover.ledger.sql.tables import events, inputs, operations
from holdover.ledger.sql.transaction import Transaction
from holdover.records import EventKind


@dataclass(frozen=True)
class Origin:
    user: str | None
    auth_user: dict[str, Any] | None
    started_at: datetime | None


def of_run(tx: Transaction, run: Run) -> Origin:
    """Return the user and the start time of a run that has ended."""
    first_claim = (
        select(func.min(events.c.at))
        .filter_by(operation_id=run.operation_id, kind=EventKind.CLAIMED.value)
        .where(events.c.number.between(run.after_event, run.last_event))
    )
    its = select(operations.c.user, inputs.c.run_settings, first_claim.scalar_subquery())
    found = its.join_from(operations, inputs).where(operations.c.operation_id == run.operation_id)
    user, settings, started_at = tx.execute(found).one()
    return Origin(user, (settings or {}).get("auth_user"), started_at)
