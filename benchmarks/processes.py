"""Jobs per second of `holdover worker --processes 2` against 1, with a graph that burns CPU."""

import argparse
import statistics
import time
from typing import Any

from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.interrupts import run_command
from benchmarks.load.figures import median_and_range, positive
from benchmarks.stack import Stack
from holdover import Client, Status
from tests.support.processes import PATIENCE_SECONDS, until

_TARGET = 1.7
_BURN_SECONDS = 0.1
# Few, so that no process is left with a long tail of jobs while the other is idle.
_CONCURRENCY = 2
_WARMING_JOBS = 8


def build() -> Any:
    def burn(state: MessagesState) -> dict[str, Any]:
        until_seconds = time.thread_time() + _BURN_SECONDS
        while time.thread_time() < until_seconds:
            sum(range(10_000))
        return {"messages": [("ai", "done")]}

    return StateGraph(MessagesState).add_node(burn).add_edge(START, "burn")


def jobs_per_second(client: Client, count: int) -> float:
    began = time.monotonic()
    jobs = [client.submit("burner", "go").operation_id for _ in range(count)]
    for job in reversed(jobs):
        if (operation := client.wait(job, timeout=PATIENCE_SECONDS)).status is not Status.COMPLETED:
            raise RuntimeError(f"A job did not complete: {operation}")
    return count / (time.monotonic() - began)


def measure(stack: Stack, client: Client, name: str, processes: int, jobs: int) -> float:
    worker = stack.worker(name, f"--processes={processes}", f"--concurrency={_CONCURRENCY}")
    until(lambda: worker.output.count("worker ready") == processes, "the processes")
    jobs_per_second(client, _WARMING_JOBS)
    rate = jobs_per_second(client, jobs)
    worker.popen.terminate()
    worker.wait()
    return rate


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.processes", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="(3)")
    parser.add_argument("--jobs", type=positive, default=100, help="in each round (100)")
    options = parser.parse_args()
    print(f"A job burns {_BURN_SECONDS:g} s of CPU. Median (range) of {options.rounds} rounds.\n")
    print("| stack | jobs per second, 1 process | 2 processes | ratio | target |")
    print("| --- " * 5 + "|")
    is_met = []
    for title in ("embedded", "Redis + PostgreSQL"):
        with Stack() as stack:
            settings: dict[str, Any] = {
                "agents": {"burner": {"factory": "benchmarks.processes:build"}}
            }
            if title != "embedded":
                postgres, redis = stack.start_services()
                settings |= {"database": postgres.new_database(), "broker": redis.url}
            client = stack.configure(settings)
            rounds = [
                [measure(stack, client, f"w{turn}-{n}", n, options.jobs) for n in (1, 2)]
                for turn in range(options.rounds)
            ]
        ratios = [two / one for one, two in rounds]
        is_met.append(statistics.median(ratios) >= _TARGET)
        cells = [median_and_range(each) for each in (*zip(*rounds, strict=True), ratios)]
        print(f"| {title} | {' | '.join(cells)} | {_TARGET}: {'met' if is_met[-1] else 'MISSED'} |")
    return 0 if all(is_met) else 1


if __name__ == "__main__":
    run_command(main)
