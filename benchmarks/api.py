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
    site: Site

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.process.popen.pid) + cpu_seconds(self.site.postmaster)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.api", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=7, help="(7)")
    parser.add_argument("--requests", type=positive, default=300, help="of a kind a round (300)")
    options = parser.parse_args()
    figures = Figures()
    # Each has a database of its own, so that its CPU can be told from the other's.
    with Stack() as stack, Stack() as bare_stack:
        site, bare_site, port = Site(stack), Site(bare_stack), free_port()
        bare = bare_stack.spawn("bare", "benchmarks.bare_api", port, bare_stack.config)
        bare.wait_for_port(port)
        servers = [
            _Server(_BARE, bare, port, bare_site),
            _Server("Holdover", site.serve(), site.port, site),
        ]
        for server in servers:
            server.site.client.submit("clock", "1", operation_id="known")
        for _ in range(options.rounds):
            for kind in _REQUESTS:
                for name, measured in _measure(servers, kind, options.requests).items():
                    figures.add(name, measured)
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


def _measure(servers: list[_Server], kind: str, count: int) -> dict[str, dict[str, float]]:
    """The servers take turns with each request, so that the machine's noise falls on both."""

    def timed(server: _Server, connection: HTTPConnection) -> float:
        headers = {"Authorization": f"Bearer {server.site.key}", "Content-Type": "application/json"}
        began = time.perf_counter()
        connection.request(*_REQUESTS[kind], headers)
        response = connection.getresponse()
        body = response.read()
        if response.status >= 300 or response.will_close:
            raise RuntimeError(f"{server.name} failed or hung up: {response.status} {body!r}")
        return time.perf_counter() - began

    with contextlib.ExitStack() as exits:
        connections = [
            exits.enter_context(contextlib.closing(HTTPConnection("127.0.0.1", each.port)))
            for each in servers
        ]
        for _ in range(_WARM_UP_REQUESTS):
            list(map(timed, servers, connections))
        before = [each.cpu_seconds() for each in servers]
        seconds = [list(map(timed, servers, connections)) for _ in range(count)]
        return {
            server.name: {
                f"{kind} time": 1000 * statistics.median(each[n] for each in seconds),
                f"{kind} cpu": 1000 * (server.cpu_seconds() - before[n]) / count,
            }
            for n, server in enumerate(servers)
        }


if __name__ == "__main__":
    run_command(main)
