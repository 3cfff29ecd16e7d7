"""How far each schedule has got, so that any number of workers make one operation of a tick."""

import re
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Row, select

from holdover.config.schedules import ScheduleConfig
from holdover.errors import Conflict, Forbidden, HoldoverError
from holdover.ledger.requests import submissions
from holdover.ledger.requests.submissions import Submission
from holdover.ledger.sql.tables import operations, schedules
from holdover.ledger.sql.transaction import Transaction

_TICK_ID = re.compile(r"(.+):\d{4}-\d\d-\d\dT\d\d:\d\dZ")


def schedule_of(operation_id: str) -> str | None:
    """The name of the schedule that would give a tick this ID."""
    return found[1] if (found := _TICK_ID.fullmatch(operation_id)) else None


def needing_attention(tx: Transaction, wanted: Mapping[str, ScheduleConfig]) -> list[str]:
    """The schedules that are new or have a tick due. Locks and writes nothing."""
    rows = tx.execute(select(schedules).where(schedules.c.name.in_(wanted))).all()
    return [
        name
        for name, schedule in wanted.items()
        if (start := _start([row for row in rows if row.name == name], schedule)) is None
        or schedule.latest_tick(start, tx.now)
    ]


def advance(tx: Transaction, name: str, schedule: ScheduleConfig) -> str | HoldoverError | None:
    """Submit the latest tick that is due, and return its operation ID or why it was refused."""
    mine = select(schedules).where(schedules.c.name == name).order_by(schedules.c.timing)
    start = _start(tx.execute(mine.with_for_update()).all(), schedule)
    if start is None:
        tx.insert(schedules, on_conflict="ignore", name=name, timing=schedule.timing, since=tx.now)
        return None
    if (tick := schedule.latest_tick(start, tx.now)) is None:
        return None
    tx.update(schedules, name=name, timing=schedule.timing, last_tick=tick)
    job = Submission(
        _free_id(tx, f"{name}:{tick:%Y-%m-%dT%H:%MZ}"),
        schedule.agent,
        schedule.graph_input,
        schedule.user,
        schedule.thread,
        schedule.context or None,
    )
    try:
        submissions.count_new(tx, [job])
    except (Conflict, Forbidden) as refusal:
        # The job would be refused every time, so the tick counts as done.
        return refusal
    return job.operation_id if submissions.submit(tx, [job]) else None


def _free_id(tx: Transaction, wanted: str) -> str:
    """Return an unused ID for a tick, as an older job may have the usual one.

    `last_tick`, and not the ID, keeps a tick from running twice.
    """
    taken = select(operations.c.number).where(operations.c.operation_id == wanted)
    return f"{wanted}:{uuid.uuid4().hex[:8]}" if tx.execute(taken).first() else wanted


def _start(rows: Sequence[Row[*tuple[Any, ...]]], schedule: ScheduleConfig) -> datetime | None:
    """The moment after which ticks count, or None if this timing is new.

    Ticks of other timings count too: going back to an old `cron` makes up for none of its ticks.
    """
    since = [row.since for row in rows if row.timing == schedule.timing]
    return max(since + [row.last_tick for row in rows if row.last_tick]) if since else None
