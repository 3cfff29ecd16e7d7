"""What ten times the edits, branches, turns, calls or store items cost, beside the plain graph."""

import argparse
import statistics
import time
from collections.abc import Callable

from benchmarks.interrupts import run_command
from benchmarks.load.figures import positive
from benchmarks.load.gauges import cpu_seconds
from benchmarks.shapes.site import Site, run_plain
from benchmarks.stack import Stack

_SIZES = {
    "edits": 150,
    "scattered_edits": 150,
    "branches": 110,
    "subgraph_branches": 50,
    "turns": 30,
    "calls": 300,
    "store_items": 300,
}
_MOST_GROWTH = 12
_TITLES = ["shape", "n", "worker's CPU, s", "growth", "plain CPU, s", "growth", "within the target"]


def costs(
    run: Callable[[str, int], None], clock: Callable[[], float], shape: str, rounds: int
) -> tuple[float, float]:
    """The median seconds at the usual size, and at ten times that."""

    def seconds(n: int) -> float:
        began = clock()
        run(shape, n)
        return clock() - began

    run(shape, 10)  # The first run builds the graph and imports what it needs.
    pairs = [(seconds(_SIZES[shape]), seconds(10 * _SIZES[shape])) for _ in range(rounds)]
    usual, tenfold = map(statistics.median, zip(*pairs, strict=True))
    return usual, tenfold


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--shape", action="append", choices=_SIZES, help="only these (all)")
    parser.add_argument("--rounds", type=positive, default=3, help="(3)")
    options = parser.parse_args()
    shapes, verdicts = options.shape or list(_SIZES), []
    print(f"Medians of {options.rounds}. The target: {_MOST_GROWTH} times, or the plain growth.\n")
    print(f"| {' | '.join(_TITLES)} |\n{'| --- ' * len(_TITLES)}|")
    with Stack() as stack:
        site = Site(stack, shapes)
        for shape in shapes:
            ours = costs(site.run_jobs, lambda: cpu_seconds(site.pid), shape, options.rounds)
            plain = costs(run_plain, time.process_time, shape, options.rounds)
            verdicts.append(ours[1] / ours[0] <= max(_MOST_GROWTH, plain[1] / plain[0]))
            row = [shape, f"{_SIZES[shape]} and {10 * _SIZES[shape]}"]
            for usual, tenfold in (ours, plain):
                row += [f"{usual:.2f} and {tenfold:.2f}", f"{tenfold / usual:.1f}"]
            print(f"| {' | '.join(row)} | {'yes' if verdicts[-1] else 'no'} |", flush=True)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    run_command(main)
