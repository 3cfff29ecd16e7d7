"""Times searches of the long-term store: python -m benchmarks.store_search [DATABASE_URL]

The database must be empty. Without one, it uses SQLite.
"""

import statistics
import sys
import tempfile
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph

from holdover import Client
from holdover.config import parse_config
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.ledger.sql.tables import store_items, store_vectors
from holdover.ledger.store import items
from holdover.tasks.store.index import Index
from holdover.tasks.store.ranking import unit_vectors
from holdover.tasks.store.values import content_of
from holdover.workers.host import Host

COUNTS, DIMS = (100, 100_000), 384
SEARCHES = {
    "newest": {},
    "filter": {"filter": {"group": 7}},
    "query and filter": {"query": "anything", "filter": {"group": 7}},
    "query": {"query": "anything"},
}


def embed(texts):
    return [np.random.default_rng(zlib.crc32(text.encode())).normal(size=DIMS) for text in texts]


def index_name(database):
    caller = SimpleNamespace(write=lambda work, *given: database.write(work, None, *given))
    return Index(embed, ["text"]).name(caller, [0] * DIMS)


def fill(tx, name, count, numbers):
    """Writes the rows directly, as the store's `put` would take minutes."""
    texts = [f"memory {n} " * 10 for n in numbers]
    made = unit_vectors(embed(texts), len(texts), DIMS)
    for n, text, vector in zip(numbers, texts, made, strict=True):
        where = items.Address.of([str(count)], str(n))._asdict()
        row = items.row_of(tx, content_of({"text": text, "group": n % 100}, None, None))
        tx.insert(store_items, **where, **row, created_at=tx.now)
        tx.insert(store_vectors, **where, index_name=name, number=0, embedding=vector)


def measure(state):
    store = get_store()
    for count in COUNTS:
        for name, options in SEARCHES.items():
            seconds = []
            for _ in range(3):
                began = time.perf_counter()
                assert store.search((str(count),), **options)
                seconds.append(time.perf_counter() - began)
            print(f"{count} items, {name}: {statistics.median(seconds) * 1000:.0f} ms", flush=True)


graph = StateGraph(MessagesState).add_node(measure).add_edge(START, "measure")


def main():
    index = {"embed": f"{__name__}:embed", "fields": ["text"]}
    agent = {"factory": f"{__name__}:graph", "store_index": index}
    settings = {"agents": {"searcher": agent}} | ({"database": sys.argv[1]} if sys.argv[1:] else {})
    with tempfile.TemporaryDirectory() as folder:
        config = parse_config(settings, Path(folder, "holdover.toml"))
        schema.migrate(database := Database(config))
        name = index_name(database)
        for count in COUNTS:
            for numbers in np.array_split(range(count), count // 100):
                database.write(fill, name, count, numbers.tolist())
        database.close()
        host = Host(config, "benchmark", 1)
        host.start()
        with Client(config) as client:
            client.submit("searcher", "Go", operation_id="job")
            assert host.begin("job", "task").result() == "completed", client.status("job").error
        host.close()


if __name__ == "__main__":
    main()
