"""CPU per job and jobs per second, beside the same agent with no durability (the baseline)."""

import argparse

from benchmarks.interrupts import run_command
from benchmarks.load.agent import MCP_AGENT
from benchmarks.load.figures import Figures, positive
from benchmarks.load.rounds import CONCURRENCY, run_round, turns, warm_systems
from benchmarks.load.storage import writes
from benchmarks.load.systems import BASELINE, IN_MEMORY, Holdover

_AGENTS = {
    "mcp": (MCP_AGENT, "Three calls of an MCP tool"),
    "plain": ("benchmarks.load.plain_agents:plain", "Three calls of a plain tool"),
    "deep": (
        "benchmarks.load.plain_agents:deep",
        "A deep agent writes, edits and reads a file, and makes three calls of a plain tool",
    ),
}
_TITLES = {
    "worker": "worker's CPU per job, ms",
    "database": "database's CPU per job, ms",
    "broker": "broker's CPU per job, ms",
    "sum": "CPU per job in sum, ms",
    "ratio": "times the baseline's",
    "rate": "jobs per second",
    "ledger": "ledger per job, kB",
    "commits": "commits per job",
    "wal": "WAL per job, kB",
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.cost", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=7, help="(7)")
    parser.add_argument("--jobs", type=positive, default=200, help="in each round (200)")
    parser.add_argument("--agents", nargs="+", choices=_AGENTS, default=["mcp"], help="(mcp)")
    options = parser.parse_args()
    print(f"{CONCURRENCY} jobs at a time, each submitted on its own.")
    print("The CPU of the submitting client and of the MCP server is left out.")
    print(f"Median (range) of {options.rounds} rounds of {options.jobs} jobs.")
    for factory, description in map(_AGENTS.__getitem__, options.agents):
        print(f"\n{description}.\n\n{_measure(factory, options).table(_TITLES)}", flush=True)
    return 0


def _measure(factory: str, options: argparse.Namespace) -> Figures:
    figures = Figures()
    with warm_systems(factory=factory, baselines=(BASELINE, IN_MEMORY)) as systems:
        for system in turns(systems, options.rounds):
            if isinstance(system, Holdover):
                with writes(system, options.jobs) as written:
                    figures.add(system.name, run_round(system, options.jobs))
                figures.add(system.name, written)
            else:
                figures.add(system.name, run_round(system, options.jobs))
    figures.compare_with_baseline("sum")
    return figures


if __name__ == "__main__":
    run_command(main)
