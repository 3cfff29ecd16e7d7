"""The bytes that the ledger holds for a job, against the distinct random bytes that it wrote."""

import argparse

from benchmarks.interrupts import run_command
from benchmarks.shapes.graphs import Texts
from benchmarks.shapes.site import Site, run_plain
from benchmarks.stack import Stack

_SIZES = {
    "edits": 150,
    "scattered_edits": 150,
    "trimmed_conversation": 300,
    "moves": 20,
    "branches": 1100,
    "subgraph_branches": 500,
    "large_input": 10,
    "large_output": 1,
    "input_as_output": 10,
    "large_arguments": 10,
    "large_results": 10,
    "turns": 50,
}
_TIMES, _BYTES_PER_STEP = 3, 8192
_TITLES = ["shape", "n", "written, kB", "stored, kB", "times", "steps", "worker's peak, MB"]


def measure(site: Site, shape: str, through_the_api: bool) -> tuple[list[str], bool]:
    n, Texts.made_bytes = _SIZES[shape], 0
    run_plain(shape, n)
    written = Texts.made_bytes
    site.peak_megabytes()
    before, steps_before = site.stored()
    (site.run_through_the_api if through_the_api else site.run_jobs)(shape, n)
    after, steps_after = site.stored()
    added = after - before
    # A branch is a step too.
    steps = steps_after - steps_before + (n if "branches" in shape else 0)
    is_within = added.total() <= _TIMES * written + _BYTES_PER_STEP * steps
    figures = [n, written // 1000, added.total() // 1000, f"{added.total() / written:.1f}", steps]
    largest = ", ".join(f"{name} {size // 1000}" for name, size in added.most_common(4))
    row = [shape, *figures, f"{site.peak_megabytes():.0f}", largest, "yes" if is_within else "no"]
    return list(map(str, row)), is_within


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.stored_bytes", description=__doc__)
    parser.add_argument("--shape", action="append", choices=_SIZES, help="only these (all)")
    parser.add_argument("--api", action="store_true", help="as runs of the Agent Server's API")
    options = parser.parse_args()
    shapes, verdicts = options.shape or list(_SIZES), []
    print(f"The target: {_TIMES} times what was written, and {_BYTES_PER_STEP} bytes a step.\n")
    titles = [*_TITLES, "largest tables, kB", "within the target"]
    print(f"| {' | '.join(titles)} |\n{'| --- ' * len(titles)}|")
    with Stack() as stack:
        site = Site(stack, shapes)
        for shape in shapes:
            row, is_within = measure(site, shape, options.api)
            print(f"| {' | '.join(row)} |", flush=True)
            verdicts.append(is_within)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    run_command(main)
