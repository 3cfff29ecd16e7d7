"""A large ledger beside a small one, and an idle worker: python -m benchmarks.large_ledger"""

import argparse
import contextlib
import gc
import signal
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sqlalchemy import text

from benchmarks.database_cost import cpu_seconds, reads, server_pids, spread
from benchmarks.interrupts import run_command
from benchmarks.ledger_uses import FilledLedger, Uses
from benchmarks.stack import Stack
from holdover.ledger.connection import schema
from tests.ledger.driver import Driver
from tests.support.processes import until

# Finished, parked and queued: just enough to fill every page.
SMALL = (2000, 200, 100)
_TIMES_IN_A_ROUND = 5
# A long queue is counted once in so many sweeps, and a round must hold that one.
_SWEEPS_IN_A_ROUND = 200
_IDLE_SECONDS = 2


def sample(work: Callable[[], object], pids: list[int], times: int) -> tuple[float, float]:
    """The CPU time of client and server together, and the wall time, in ms."""
    server, client, wall = cpu_seconds(pids), time.process_time(), time.perf_counter()
    for _ in range(times):
        work()
    wall, client = time.perf_counter() - wall, time.process_time() - client
    return 1000 * (client + cpu_seconds(pids) - server) / times, 1000 * wall / times


def compare(name: str, ledgers: list[Driver], uses: list[Uses], rounds: int) -> None:
    pids = [server_pids(ledger.database) for ledger in ledgers]
    for use in uses[0]:
        times = _SWEEPS_IN_A_ROUND if use == "a sweep, with a backlog" else _TIMES_IN_A_ROUND
        for each in uses:  # The driver prepares after five runs, and five more make a generic plan.
            sample(each[use], [], 12)
        found = [
            [sample(each[use], its, times) for each, its in zip(uses, pids, strict=True)]
            for _ in range(rounds)
        ]
        cpu = [f"{statistics.median(pair[side][0] for pair in found):.2f}" for side in (0, 1)]
        ratios = [spread([large[n] / small[n] for small, large in found]) for n in (0, 1)]
        read = [
            str(reads(ledger.database, partial(sample, each[use], [], times)) // times)
            for ledger, each in zip(ledgers, uses, strict=True)
        ]
        print(f"| {' | '.join([name, use, *cpu, *ratios, ' / '.join(read)])} |", flush=True)


def idle(name: str, stack: Stack, ledger: Driver, rounds: int) -> str:
    worker = stack.worker("idle")
    until(lambda: "worker ready" in worker.output or worker.popen.poll() is not None, "the worker")
    if worker.popen.poll() is not None:
        raise RuntimeError(f"The worker did not start: {worker.output}")
    time.sleep(_IDLE_SECONDS)
    groups = [[worker.popen.pid], server_pids(ledger.database)]
    shares: list[list[float]] = [[], []]
    for _ in range(rounds):
        began, before = time.monotonic(), [cpu_seconds(pids) for pids in groups]
        time.sleep(_IDLE_SECONDS)
        for found, pids, was in zip(shares, groups, before, strict=True):
            found.append(100 * (cpu_seconds(pids) - was) / (time.monotonic() - began))
    worker.send(signal.SIGTERM)
    worker.wait()
    return f"| {name} | {spread(shares[0])} | {spread(shares[1]) if groups[1] else 'none'} |"


def run(name: str, options: argparse.Namespace) -> str:
    with Stack() as stack, contextlib.ExitStack() as opened:
        agent = {"model": "openai:unused", "model_options": {"api_key": "unused"}}
        settings: dict[str, Any] = {"agents": {"clerk": agent}}
        urls = [f"sqlite:///{stack.folder / size}.db" for size in ("small", "large")]
        if name == "PostgreSQL":
            postgres, redis = stack.start_services()
            urls, settings["broker"] = [postgres.new_database() for _ in urls], redis.url
        stack.configure(settings | {"database": urls[1]})
        ledgers = [opened.enter_context(Driver(url, stack.folder)) for url in urls]
        schema.migrate(ledgers[0].database)
        if name == "PostgreSQL":
            _leave_maintenance_to_us(ledgers[0])
        sizes = [SMALL, (options.finished, options.finished // 10, options.finished // 10)]
        began = time.monotonic()
        filled = [
            FilledLedger(ledger, finished, parked, stale=options.stale)
            for ledger, (finished, parked, _) in zip(ledgers, sizes, strict=True)
        ]
        print(f"{name} was filled in {time.monotonic() - began:.0f} s", file=sys.stderr)
        compare(name, ledgers, [each.uses() for each in filled], options.rounds)
        row = idle(name, stack, ledgers[1], options.rounds)
        uses = [each.uses_with_backlog(size[2]) for each, size in zip(filled, sizes, strict=True)]
        compare(name, ledgers, uses, options.rounds)
        return row


def _leave_maintenance_to_us(ledger: Driver) -> None:
    """Autovacuum and checkpoints would clear up after the filling during the measurements."""
    with ledger.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as server:
        for setting in ("autovacuum = off", "checkpoint_completion_target = 0"):
            server.execute(text(f"ALTER SYSTEM SET {setting}"))
        server.execute(text("SELECT pg_reload_conf()"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--finished", type=int, default=1_000_000, help="A tenth as many are parked, and queued."
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--stale", action="store_true", help="Analyze before anything is parked.")
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    options = parser.parse_args()
    gc.freeze()  # A full collection would outweigh the sample that it falls in.
    print("CPU is the client's and the server's together. Ratios are large to small, median")
    print("(range). Reads are rows on PostgreSQL and steps on SQLite, small / large.\n")
    print("| database | use | small, CPU ms | large, CPU ms | CPU ratio | wall ratio | reads |")
    print("| --- " * 7 + "|", flush=True)
    names = [options.only] if options.only else ["SQLite", "PostgreSQL"]
    rows = [run(name, options) for name in names]
    print("\n| idle on | worker, % of a core | database server, % of a core |")
    print("| --- " * 3 + "|", *rows, sep="\n")
    return 0


if __name__ == "__main__":
    run_command(main)
