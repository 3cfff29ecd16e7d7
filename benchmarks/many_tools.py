"""What a server with many tools costs a job, and how soon a change of its list is picked up."""

import argparse
import signal
import time
from collections.abc import Sequence

from benchmarks.interrupts import run_command
from benchmarks.load.agent import Plan
from benchmarks.load.figures import Figures, positive
from benchmarks.load.rounds import run_round, turns, warm_systems
from benchmarks.load.systems import Holdover, System
from tests.support.processes import PATIENCE_SECONDS

_TOOLS = 200
_TITLES = {
    "listing": "listings in a round",
    "build": "graph builds in a round",
    "sum": "CPU per job in sum, ms",
    "ratio": "times the baseline's",
    "change": "seconds until a new tool is in the graph",
}


def counted_round(system: System, jobs: int) -> dict[str, float]:
    before = {kind: system.count(kind) for kind in ("listing", "build")}
    spent = run_round(system, jobs)
    return spent | {kind: system.count(kind) - count for kind, count in before.items()}


def add_a_tool(systems: Sequence[System], tools: int) -> dict[str, float]:
    """Seconds until each has built a graph with that many tools, while a few jobs keep coming."""
    changed_at = time.monotonic()
    for system in systems:
        system.server.send(signal.SIGUSR1)
    while behind := [each for each in systems if str(tools) not in each.moments("build")]:
        if time.monotonic() - changed_at > PATIENCE_SECONDS:
            raise RuntimeError(f"{behind[0].name}: the new tool was never picked up.")
        time.sleep(0.1)
        for system in behind:
            system.run(1, Plan(calls=0))
    return {each.name: each.first("build", str(tools)) - changed_at for each in systems}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.many_tools", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="(3)")
    parser.add_argument("--jobs", type=positive, default=200, help="in each round (200)")
    parser.add_argument("--changes", type=positive, default=2, help="of the list (2)")
    options = parser.parse_args()
    figures = Figures()
    with warm_systems(_TOOLS) as systems:
        for system in turns(systems, options.rounds):
            figures.add(system.name, counted_round(system, options.jobs))
        stacks = [each for each in systems if isinstance(each, Holdover)]
        for added in range(1, options.changes + 1):
            for name, seconds in add_a_tool(stacks, _TOOLS + added).items():
                figures.add(name, {"change": seconds})
    figures.compare_with_baseline("sum")
    print(f"{_TOOLS} tools. The baseline lists them once, at its start, and never sees a change.")
    print("Each change but the first comes just after a listing, which is the worst moment.")
    print(f"Median (range) of {options.rounds} rounds of {options.jobs} jobs.\n")
    print(figures.table(_TITLES))
    return 0


if __name__ == "__main__":
    run_command(main)
