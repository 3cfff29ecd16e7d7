"""What jobs write to a ledger."""

import contextlib
import sqlite3
from collections.abc import Iterator

import psycopg

from benchmarks.load.systems import Holdover

_POSITION = """
SELECT pg_current_wal_flush_lsn(), sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables
"""
# The statistics views lag by seconds, and count transactions that only read as commits too.
_COMMITS = """
SELECT count, pg_wal_lsn_diff(%(end)s, %(start)s) FROM pg_get_wal_stats(%(start)s, %(end)s, true)
WHERE "resource_manager/record_type" = 'Transaction/COMMIT'
"""
_PAGES = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""


@contextlib.contextmanager
def writes(system: Holdover, jobs: int) -> Iterator[dict[str, float]]:
    """After the block it holds, per job, "ledger" in kB, and on PostgreSQL "wal" and "commits"."""
    found: dict[str, float] = {}
    if system.postgres is None:
        with contextlib.closing(sqlite3.connect(system.sqlite_file)) as sqlite:
            [(before,)] = sqlite.execute(_PAGES)
            yield found
            [(after,)] = sqlite.execute(_PAGES)
    else:
        with psycopg.connect(str(system.client.config.database), autocommit=True) as postgres:
            postgres.execute("CREATE EXTENSION IF NOT EXISTS pg_walinspect")
            [(start, before)] = postgres.execute(_POSITION)
            yield found
            [(end, after)] = postgres.execute(_POSITION)
            [(commits, wal_bytes)] = postgres.execute(_COMMITS, {"start": start, "end": end})
        found |= {"commits": commits / jobs, "wal": float(wal_bytes) / 1000 / jobs}
    found["ledger"] = float(after - before) / 1000 / jobs
