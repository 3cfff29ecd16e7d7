"""Times searches of threads by metadata: python -m benchmarks.thread_search [DATABASE_URL]

The database must be empty. Without one, it uses SQLite. It gives the lower quartile of the
ledger's transaction for a page of 10. The HTTP request and the threads' states are left out, as
they cost the same at any size.
"""

import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

from holdover.config import parse_config
from holdover.ledger.agent_server import thread_searches
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.agent_server.searching import Page
from holdover.ledger.agent_server.thread_searches import Wanted
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.ledger.metadata.terms import OF_THREADS
from holdover.ledger.sql.agent_server_tables import api_threads
from holdover.ledger.sql.tables import threads

COUNTS, REPEATS = (1000, 100_000), 200
COMMON, RARE = {"graph_id": "chat"}, {"ticket": 500}
OWNER, TEAM = {"owner": "user-7"}, {"team": 8}
SEARCHES = {
    "a rare value": Wanted(Scope(), RARE),
    "a common value": Wanted(Scope(), COMMON),
    "both": Wanted(Scope(), COMMON | RARE),
    "a common value, Auth's filter for an owner of 20": Wanted(Scope(filters=OWNER), COMMON),
    "a common value, Auth's $or": Wanted(
        Scope(filters={"$or": [OWNER, {"readers": {"$contains": "user-7"}}]}), COMMON
    ),
    "a common value, Auth's filter for 1 in 10": Wanted(Scope(filters={"region": 4}), COMMON),
    "a common value, Auth's filter for 1 in 100": Wanted(Scope(filters=TEAM), COMMON),
    "a common value, a user's key": Wanted(Scope("user-7"), COMMON),
}


def fill(tx, numbers):
    """Writes the rows directly, as `threads.create` takes several statements for each."""
    for n in numbers:
        name, user, at = str(uuid.uuid4()), f"user-{n // 20}", tx.after(n / 1000)
        metadata = {"graph_id": "other" if n % 2 else "chat", "ticket": n, "owner": user}
        metadata |= {"team": n % 100, "region": n % 10, "readers": [f"user-{n // 20 + 1}"]}
        times = {"created_at": at, "updated_at": at, "state_updated_at": at}
        at_rest = {"resting_status": "idle", "is_temporary": False}
        tx.insert(threads, thread=name, agent="", user=user)
        tx.insert(api_threads, thread=name, thread_id=name, metadata=metadata, **times, **at_rest)
        OF_THREADS.add(tx, name, user, metadata)


def milliseconds(database, wanted):
    spans = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        assert database.read(thread_searches.search, wanted, Page("updated_at", limit=11))
        spans.append(time.perf_counter() - began)
    return statistics.quantiles(spans, n=4)[0] * 1000  # Other processes disturb the slower ones.


def main():
    settings = {"database": sys.argv[1]} if sys.argv[1:] else {}
    with tempfile.TemporaryDirectory() as folder:
        schema.migrate(database := Database(parse_config(settings, Path(folder, "holdover.toml"))))
        figures = []
        for before, count in zip((0, *COUNTS), COUNTS, strict=False):
            for start in range(before, count, 1000):
                database.write(fill, range(start, start + 1000))
            figures.append([milliseconds(database, wanted) for wanted in SEARCHES.values()])
        database.close()
    print(f"{COUNTS[0]:,} threads, then {COUNTS[1]:,}")
    for name, few, many in zip(SEARCHES, *figures, strict=True):
        print(f"{name}: {few:.1f} ms, {many:.1f} ms, {many / few:.1f} times")


if __name__ == "__main__":
    main()
