"""A GET and a submit on one kept-alive connection, beside a bare FastAPI route for each."""

import argparse
import contextlib
import json
import statistics
import time
from dataclasses import dataclass
from http.client import HTTPConnection

from benchmarks.interrupts import run_command
from benchmarks.load.figures import Figures, positive
from benchmarks.load.gauges import cpu_seconds
from benchmarks.load.rounds import turns
from benchmarks.stack import Stack
from benchmarks.streams.site import Site
from tests.support.processes import Process, free_port

_BARE = "the bare route"
# Each has a method, a path and a body.
_REQUESTS = {
    "GET": ("GET", "/api/operations/known", None),
    "submit": ("POST", "/api/operations", json.dumps({"agent": "clock", "prompt": "1"}).encode()),
}
_MEASURES = {"time": "median time", "cpu": "CPU of the server and the database"}
_WARM_UP_REQUESTS = 20


@dataclass(frozen=True)
class _Server:
    name: str
    process: Process
    port: int


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.api", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=7, help="(7)")
    parser.add_argument("--requests", type=positive, default=300, help="of a kind a round (300)")
    options = parser.parse_args()
    figures = Figures()
    with Stack() as stack:
        site, port = Site(stack), free_port()
        site.client.submit("clock", "1", operation_id="known")
        bare = stack.spawn("bare", "benchmarks.bare_api", port, stack.config)
        bare.wait_for_port(port)
        servers = [_Server(_BARE, bare, port), _Server("Holdover", site.server, site.port)]
        for server in turns(servers, options.rounds):
            for kind in _REQUESTS:
                figures.add(server.name, _measure(site, server, kind, options.requests))
    titles = {}
    for kind in _REQUESTS:
        for measure, title in _MEASURES.items():
            name = f"{kind} {measure}"
            figures.compare(name, _BARE, f"{name} ratio")
            titles |= {name: f"A {kind}: {title}, ms", f"{name} ratio": "times the bare route's"}
    print("One request at a time, on Redis and PostgreSQL, with no worker.")
    print(f"Median (range) of {options.rounds} rounds of {options.requests} requests.\n")
    print(figures.table(titles))
    return 0


def _measure(site: Site, server: _Server, kind: str, count: int) -> dict[str, float]:
    headers = {"Authorization": f"Bearer {site.key}", "Content-Type": "application/json"}

    def spent() -> float:
        return cpu_seconds(server.process.popen.pid) + cpu_seconds(site.postmaster)

    def timed(connection: HTTPConnection) -> float:
        began = time.perf_counter()
        connection.request(*_REQUESTS[kind], headers)
        response = connection.getresponse()
        body = response.read()
        if response.status >= 300 or response.will_close:
            raise RuntimeError(f"{server.name} failed or hung up: {response.status} {body!r}")
        return time.perf_counter() - began

    with contextlib.closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        for _ in range(_WARM_UP_REQUESTS):
            timed(connection)
        before = spent()
        seconds = statistics.median(timed(connection) for _ in range(count))
        return {f"{kind} time": 1000 * seconds, f"{kind} cpu": 1000 * (spent() - before) / count}


if __name__ == "__main__":
    run_command(main)
