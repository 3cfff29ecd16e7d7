"""What some work costs a database, in measures that hold on a busy machine. Linux only."""

import contextlib
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import event, text

from holdover.ledger.connection.database import Database

_COMMITS = (
    "SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()"
)
_ROWS_READ = (
    "SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class WHERE relname ~ '^holdover'"
)


def reads(database: Database, work: Callable[[], object]) -> int:
    """Rows and index entries on PostgreSQL, steps of the virtual machine on SQLite.

    `database` must have been used by one thread only, so that it has one connection.
    """
    if database.engine.dialect.name == "postgresql":
        before = _rows_read(database)
        work()
        return _rows_read(database) - before
    steps = 0

    def step() -> None:
        nonlocal steps
        steps += 1

    def count(driver: Any, *_: object) -> None:
        driver.set_progress_handler(step, 1)

    event.listen(database.engine, "checkout", count)
    work()
    event.remove(database.engine, "checkout", count)
    with database.engine.connect() as connection:
        driver: Any = connection.connection.driver_connection
        driver.set_progress_handler(None, 0)
    return steps


def transactions(database: Database) -> int:
    """PostgreSQL's count lags by a second or so, alike at both ends of a steady stretch."""
    return int(database.read(lambda tx: tx.execute(text(_COMMITS)).scalar_one()))


def server_pids(database: Database) -> list[int]:
    """PostgreSQL's own processes, and those that serve this database. SQLite has none."""
    if database.engine.dialect.name == "sqlite":
        return []
    found = "SELECT pid FROM pg_stat_activity WHERE datname IS NULL OR datname = current_database()"
    return database.read(lambda tx: list(tx.execute(text(found)).scalars()))


def cpu_seconds(pids: Iterable[int]) -> float:
    """The CPU time of the processes' living threads, to the nanosecond."""
    total = 0
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                total += int((thread / "schedstat").read_text().split()[0])
    return total / 1e9


def spread(values: Sequence[float]) -> str:
    """The median, with the lowest and the highest."""
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def _rows_read(database: Database) -> int:
    database.read(lambda tx: tx.execute(text("SELECT pg_stat_force_next_flush()")))
    return int(database.read(lambda tx: tx.execute(text(_ROWS_READ)).scalar_one()))
