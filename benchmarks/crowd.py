"""Memory and connections of one worker that has many slow jobs at once, beside the baseline's."""

import argparse
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.interrupts import run_command
from benchmarks.load import gauges
from benchmarks.load.agent import Plan
from benchmarks.load.figures import Figures, positive
from benchmarks.load.systems import BASELINE, STACKS, Holdover, System, start
from benchmarks.stack import Stack

_TITLES = {
    "idle": "PSS before the jobs, MB",
    "memory": "peak PSS, MB",
    "rss": "peak RSS, MB",
    "connections": "most database connections",
    "in_flight": "most jobs in flight",
    "lost": "leases lost",
    "seconds": "seconds for all",
}


def measure(system: System, count: int) -> dict[str, float]:
    plan, jobs, done = Plan(turn_seconds=1), system.new_jobs(count), threading.Event()
    found = {"idle": gauges.megabytes(system.worker.popen.pid, "Pss")}
    with ThreadPoolExecutor(1) as watcher:
        try:
            peaks = watcher.submit(_peaks, system, done)
            began = time.monotonic()
            system.submit_many(jobs, plan)
            system.finish(jobs, plan)
            found["seconds"] = time.monotonic() - began
        finally:
            done.set()
    if isinstance(system, Holdover):
        # These jobs ask nothing, so any second attempt follows a lease that ended early.
        found["lost"] = sum(each.attempts - 1 for each in system.operations())
    return found | peaks.result() | {"in_flight": _most_in_flight(system)}


def _peaks(system: System, done: threading.Event) -> dict[str, float]:
    pid, peaks = system.worker.popen.pid, dict[str, float]()
    while not done.wait(0.2):
        now = {"memory": gauges.megabytes(pid, "Pss"), "rss": gauges.megabytes(pid, "Rss")}
        if isinstance(system, Holdover):
            now["connections"] = (
                gauges.connections_to_port(pid, system.postgres.port)
                if system.postgres
                else gauges.connections_to_file(pid, system.sqlite_file)
            )
        peaks = {name: max(value, peaks.get(name, 0)) for name, value in now.items()}
    return peaks


def _most_in_flight(system: System) -> int:
    starts = [(times[0], 1) for times in system.moments("start").values()]
    ends = [(times[0], -1) for times in system.moments("end").values()]
    return max(itertools.accumulate(step for _, step in sorted(starts + ends)))


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.crowd", description=__doc__)
    parser.add_argument("--jobs", type=positive, default=1000, help="and as many slots (1000)")
    parser.add_argument("--rounds", type=positive, default=1, help="more give a range (1)")
    options = parser.parse_args()
    figures = Figures()
    # One at a time and each afresh: PSS shares pages out, and a process keeps its peak.
    for name in (BASELINE, *STACKS) * options.rounds:
        with Stack() as stack:
            figures.add(name, measure(start(name, stack, options.jobs), options.jobs))
    print(f"{options.jobs} jobs at once, of three tool calls and four model turns of 1 s.")
    print(f"Sampled five times a second. Median (range) of {options.rounds} rounds.\n")
    print(figures.table(_TITLES))
    return 0


if __name__ == "__main__":
    run_command(main)
