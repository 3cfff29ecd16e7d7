"""python -m benchmarks.waits [--sleepers N] [--children N] [--rounds N] [--only PART]"""

import argparse
import statistics
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import text

from benchmarks import history, waits
from benchmarks.database_cost import cpu_seconds, server_pids, spread, transactions
from benchmarks.interrupts import run_command
from benchmarks.load.figures import positive
from benchmarks.stack import Stack
from benchmarks.streams.site import process_seconds
from holdover.ledger.connection.database import Database
from holdover.records import EventKind
from tests.support.processes import until

_PARENTS = ("loop", "branches")
_IDLE_SECONDS = 5
# PostgreSQL counts an idle connection's last transactions after ten seconds.
_SETTLE_SECONDS = 11
_TIMERS = 100
_LATEST_SECONDS = 1
_MOST_FOR_TEN_TIMES = 12
_LONGEST_JOB_SECONDS = 600


class Bench:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        postgres, redis = stack.start_services()
        self._postmaster = postgres.process.popen.pid
        agents = {
            name: {"factory": f"benchmarks.waits.agents:{name}"}
            for name in ("sleeper", "child", *_PARENTS)
        }
        self.client = stack.configure(
            {"database": postgres.new_database(), "broker": redis.url, "agents": agents}
        )
        self.database = Database(self.client.config)
        stack.close_at_exit(self.database.close)

    def worker(self, *agents: str) -> int:
        """Starts a worker, and returns its process ID once it is ready."""
        worker = self._stack.worker(agents[0], "--agents", ",".join(agents))
        until(lambda: "worker ready" in worker.output, "the worker")
        return worker.popen.pid

    def database_seconds(self) -> float:
        return process_seconds([self._postmaster, *server_pids(self.database)])

    def output(self, operation_id: str) -> Any:
        operation = self.client.wait(operation_id, timeout=_LONGEST_JOB_SECONDS)
        if operation.result is None:
            raise RuntimeError(f"A job did not complete: {operation}")
        return operation.result.output


def _row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _head(*titles: str) -> None:
    print()
    _row(*titles)
    _row(*["---"] * len(titles))


def _idle(bench: Bench, worker: int, rounds: int) -> list[str]:
    time.sleep(_SETTLE_SECONDS)
    servers = server_pids(bench.database)

    def counts() -> tuple[float, ...]:
        shares = (100 * cpu_seconds(pids) for pids in ([worker], servers))
        return *shares, transactions(bench.database)

    samples = []
    for _ in range(rounds):
        before = counts()
        time.sleep(_IDLE_SECONDS)
        samples.append([(b - a) / _IDLE_SECONDS for a, b in zip(before, counts(), strict=True)])
    return [spread(each) for each in zip(*samples, strict=True)]


def _lateness(bench: Bench) -> Sequence[float]:
    """The sleeps' ends are spread over seven seconds, so they meet every phase of the sweep."""
    first = time.time() + 8
    jobs = [
        bench.client.submit("sleeper", input={"until": first + 0.07 * n}).operation_id
        for n in range(_TIMERS)
    ]
    late = [bench.output(job)["late"] for job in jobs]
    if not all(EventKind.WOKEN in {e.kind for e in bench.client.history(job)} for job in jobs):
        raise RuntimeError("The machine is too busy: a sleep ended before its job had parked.")
    return late


def sleepers(bench: Bench, options: argparse.Namespace) -> bool:
    worker = bench.worker("sleeper")
    _head(
        "sleeping jobs", "worker, % of a core", "PostgreSQL, % of a core", "transactions a second"
    )
    _row(0, *_idle(bench, worker, options.rounds))
    history.add_sleeping(bench.database, 1, options.sleepers, "sleeper")
    with bench.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as server:
        # These chores would otherwise run during the samples.
        for chore in ("VACUUM ANALYZE", "CHECKPOINT"):
            server.execute(text(chore))
    _row(f"{options.sleepers:,}", *_idle(bench, worker, options.rounds))
    late = _lateness(bench)
    print(f"\nBeside them, {_TIMERS} timers were late by {spread(late)} s.")
    return min(late) >= 0 and max(late) < _LATEST_SECONDS


def families(bench: Bench, options: argparse.Namespace) -> bool:
    workers = [bench.worker(*_PARENTS), bench.worker("child")]

    def counts() -> list[float]:
        return [*(process_seconds([pid]) for pid in workers), bench.database_seconds()]

    def cost(parent: str, children: int) -> list[float]:
        before = counts()
        job = bench.client.submit(parent, input={"children": children})
        if (completed := bench.output(job.operation_id)["completed"]) != children:
            raise RuntimeError(f"{completed} of {children} children completed.")
        return [b - a for a, b in zip(before, counts(), strict=True)]

    _head("parent", "children", "its worker, CPU s", "their worker", "PostgreSQL")
    ratios = []
    for parent in options.parent or _PARENTS:
        cost(parent, 20)  # Builds the graphs and prepares the statements.
        medians = []
        for children in (options.children // 10, options.children):
            samples = list(
                zip(*(cost(parent, children) for _ in range(options.rounds)), strict=True)
            )
            _row(parent, f"{children:,}", *map(spread, samples))
            medians.append([statistics.median(each) for each in samples])
        small, large = medians
        _row(parent, "ratio", *(f"{b / a:.1f}" for a, b in zip(small, large, strict=True)))
        ratios += [large[0] / small[0], sum(large) / sum(small)]
    return max(ratios) <= _MOST_FOR_TEN_TIMES


def main() -> int:
    parts = {"sleepers": sleepers, "families": families}
    parser = argparse.ArgumentParser("python -m benchmarks.waits", description=waits.__doc__)
    parser.add_argument("--sleepers", type=positive, default=100_000, help="how many (100,000)")
    parser.add_argument("--children", type=positive, default=2000, help="and a tenth (2,000)")
    parser.add_argument("--rounds", type=positive, default=3, help="of each measure (3)")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--parent", choices=_PARENTS, action="append", help="only this graph")
    options = parser.parse_args()
    if options.children < 200:
        parser.error("--children must be at least 200: the clock cannot measure a tenth of fewer")
    missed = []
    for name in [options.only] if options.only else parts:
        with Stack() as stack:
            if not parts[name](Bench(stack), options):
                missed.append(name)
    if missed:
        print(f"\nA target was missed: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    run_command(main)
