"""Times searches of the long-term store: python -m benchmarks.store_search [DATABASE_URL]

The database must be empty. Without one, it uses SQLite.
"""

import statistics
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph

from holdover import Client
from holdover.config import parse_config
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.workers.host import Host

DIMS = 384
SEARCHES = {
    "newest": {},
    "filter": {"filter": {"group": 7}},
    "query and filter": {"query": "anything", "filter": {"group": 7}},
    "query": {"query": "anything"},
}


def embed(texts):
    return [np.random.default_rng(zlib.crc32(text.encode())).normal(size=DIMS) for text in texts]


def measure(state):
    store = get_store()
    for count in (100, 100_000):

        def put(n, namespace=(str(count),)):
            store.put(namespace, str(n), {"text": f"memory {n} " * 10, "group": n % 100})

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(put, range(count)))
        for name, options in SEARCHES.items():
            seconds = []
            for _ in range(5):
                began = time.perf_counter()
                assert store.search((str(count),), **options)
                seconds.append(time.perf_counter() - began)
            print(f"{count} items, {name}: {statistics.median(seconds) * 1000:.0f} ms", flush=True)


graph = StateGraph(MessagesState).add_node(measure).add_edge(START, "measure")


def main():
    index = {"embed": "benchmarks.store_search:embed", "fields": ["text"]}
    agent = {"factory": "benchmarks.store_search:graph", "store_index": index}
    settings = {"agents": {"searcher": agent}} | ({"database": sys.argv[1]} if sys.argv[1:] else {})
    with tempfile.TemporaryDirectory() as folder:
        config = parse_config(settings, Path(folder, "holdover.toml"))
        schema.migrate(Database(config))
        host = Host(config, "benchmark", 1)
        host.start()
        with Client(config) as client:
            client.submit("searcher", "Go", operation_id="job")
            assert host.begin("job", "task").result() == "completed", client.status("job").error
        host.close()


if __name__ == "__main__":
    main()
