"""Whether one worker's memory, threads, connections and file handles level off over many jobs."""

import argparse
import os
import time
from collections.abc import Mapping

from benchmarks.interrupts import run_command
from benchmarks.load import gauges
from benchmarks.load.figures import positive
from benchmarks.load.growth import Growth, growth
from benchmarks.load.mix import Mix
from benchmarks.load.systems import EMBEDDED, SERVERS
from benchmarks.stack import Stack

_SAMPLES = 200
_FEWEST_JOBS = 1000
# By how much each may grow from the first half of the jobs to the last quarter, and still be level.
_ALLOWANCES = {"memory (RSS), MB": 5, "threads": 2, "connections": 5, "other file handles": 2}


def sample(pid: int) -> dict[str, float]:
    handles = gauges.open_files(pid)
    sockets = sum(each.startswith("socket:") for each in handles)
    threads = len(os.listdir(f"/proc/{pid}/task"))
    found = gauges.megabytes(pid, "Rss"), threads, sockets, len(handles) - sockets
    return dict(zip(_ALLOWANCES, found, strict=True))


def measure(mix: Mix, jobs: int) -> list[dict[str, float]]:
    """Samples are spaced by jobs, and taken under load."""
    samples: list[dict[str, float]] = []
    for finished in mix.run(jobs):
        if finished >= (len(samples) + 1) * jobs / _SAMPLES:
            samples.append(sample(mix.worker.popen.pid))
    return samples


def table(found: Mapping[str, Growth]) -> str:
    rows = [["", "first quarter", "second", "third", "last", "peak", "allowed growth", "verdict"]]
    rows.append(["---"] * len(rows[0]))
    for name, each in found.items():
        figures = [f"{value:.4g}" for value in (*each.quarters, each.peak, _ALLOWANCES[name])]
        rows.append([name, *figures, "level" if each.is_level else "grows"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.long_run", description=__doc__)
    parser.add_argument("--jobs", type=positive, default=20_000, help="how many (20,000)")
    parser.add_argument("--concurrency", type=positive, default=100, help="its slots (100)")
    parser.add_argument("--embedded", action="store_true", help="without Redis and PostgreSQL")
    options = parser.parse_args()
    if options.jobs < _FEWEST_JOBS:
        parser.error(f"--jobs must be at least {_FEWEST_JOBS}: fewer show only the warming up")
    with Stack() as stack:
        mix = Mix(stack, options.concurrency, embedded=options.embedded)
        began = time.monotonic()
        samples = measure(mix, options.jobs)
        seconds = time.monotonic() - began
    found = {
        name: growth([each[name] for each in samples], allowance)
        for name, allowance in _ALLOWANCES.items()
    }
    on = EMBEDDED if options.embedded else SERVERS
    print(f"{options.jobs} jobs on one worker ({on}), in {seconds:.0f} s:")
    print(", ".join(f"{count} {kind}" for kind, count in mix.finished.most_common()) + ".")
    print(
        f"Medians of {len(samples)} samples. Growth is from the first half to the last quarter.\n"
    )
    print(table(found))
    return 0 if all(each.is_level for each in found.values()) else 1


if __name__ == "__main__":
    run_command(main)
