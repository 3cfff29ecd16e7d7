"""python -m benchmarks.peers [--python PATH] [--rounds N] [--chart FILE]"""

import argparse
import contextlib
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import peers
from benchmarks.interrupts import run_command
from benchmarks.load.agent import Plan
from benchmarks.load.figures import Figures, positive
from benchmarks.load.rounds import CONCURRENCY, run_round, turns
from benchmarks.load.systems import BASELINE, Holdover, System, start
from benchmarks.peers import environment
from benchmarks.peers.systems import Aegra, Dbos, HoldoverApi, TunedCelery
from benchmarks.stack import CHECKOUT, Stack


@dataclass(frozen=True)
class Workload:
    title: str
    jobs: int
    plan: Plan


_WORKLOADS = {
    "tools": Workload("3 calls", 300, Plan()),
    "long": Workload("40 calls with results of 2 kB", 32, Plan(calls=40, result_bytes=2000)),
}
_HOLDOVER = "Holdover"
_SYSTEMS: dict[str, tuple[str, Callable[[str, Stack, int], System]]] = {
    "baseline": (BASELINE, start),
    "holdover": (_HOLDOVER, Holdover),
    "api": ("Holdover, Agent Server's API", HoldoverApi),
    "celery": ("Celery, tuned", TunedCelery),
    "dbos": ("DBOS", Dbos),
    "aegra": ("Aegra", Aegra),
}
_TITLES = {
    "sum": "CPU per job, ms",
    "ratio": "times the baseline's",
    "versus": "times Holdover's",
    "rate": "jobs per second",
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=peers.__doc__)
    parser.add_argument("--python", default="3.12", help="the peers', as a version or path (3.12)")
    parser.add_argument("--rounds", type=positive, default=7, help="(7)")
    parser.add_argument("--jobs", type=positive, help="in each round (300 of tools, 32 of long)")
    parser.add_argument("--workloads", nargs="+", choices=_WORKLOADS, default=list(_WORKLOADS))
    others = list(_SYSTEMS)[2:]
    parser.add_argument("--beside", nargs="*", choices=others, default=others, help="(all)")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="an .svg or a .png to draw")
    options = parser.parse_args()
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {options.chart.parent}")
    environment.install(options.python)
    ours, theirs = map(environment.python_version, (sys.executable, environment.PYTHON))
    print(f"Median (range) of {options.rounds} rounds. Each gets a round's jobs in bulk if it can.")
    print("CPU is that of the worker, the API, the database and the broker together.")
    print(f"The baseline and Holdover run on {ours}, and the peers on {theirs}.", flush=True)

    results = {}
    with contextlib.ExitStack() as stacks:
        systems = [
            make(name, stacks.enter_context(Stack()), CONCURRENCY)
            for key, (name, make) in _SYSTEMS.items()
            if key in options.beside or key not in others
        ]
        for system in systems:
            system.run(min(options.jobs or CONCURRENCY, CONCURRENCY), Plan())
        for workload in map(_WORKLOADS.__getitem__, options.workloads):
            jobs = options.jobs or workload.jobs
            results[workload.title] = _measure(systems, workload.plan, jobs, options.rounds)
            table = results[workload.title].table(_TITLES, row_per_system=True)
            print(f"\n{jobs} jobs of {workload.title}.\n\n{table}", flush=True)
    if options.chart:
        _draw(results, [system.name for system in systems], options.chart)
    return 0


def _measure(systems: Sequence[System], plan: Plan, jobs: int, rounds: int) -> Figures:
    figures = Figures()
    for system in turns(systems, rounds):
        figures.add(system.name, run_round(system, jobs, plan, in_bulk=True))
    figures.compare_with_baseline("sum")
    figures.compare("sum", _HOLDOVER, "versus")
    return figures


def _draw(results: Mapping[str, Figures], names: Sequence[str], path: Path) -> None:
    panels = {
        title: {name: figures.of(name, "sum") for name in names}
        for title, figures in results.items()
    }
    command = environment.command("chart", path.resolve())
    subprocess.run(command, input=json.dumps(panels), text=True, cwd=CHECKOUT, check=True)


if __name__ == "__main__":
    run_command(main)
