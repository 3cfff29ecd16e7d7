"""Rounds of jobs with an instant model, on systems that stay warm and take turns."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from benchmarks.load.agent import MCP_AGENT, Plan
from benchmarks.load.gauges import cpu_seconds
from benchmarks.load.systems import BASELINE, STACKS, System, start
from benchmarks.stack import Stack

CONCURRENCY = 32
_USUAL_PLAN = Plan()

T = TypeVar("T")


@contextlib.contextmanager
def warm_systems(
    tools: int = 2, factory: str = MCP_AGENT, baselines: Sequence[str] = (BASELINE,)
) -> Iterator[list[System]]:
    with contextlib.ExitStack() as stacks:
        systems = [
            start(name, stacks.enter_context(Stack()), CONCURRENCY, tools, factory)
            for name in (*baselines, *STACKS)
        ]
        for system in systems:
            system.run(CONCURRENCY, Plan())
        yield systems


def turns(systems: Sequence[T], rounds: int) -> Iterator[T]:
    """Another system goes first in each round, so that a drift of the machine favours none."""
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        for place in range(len(systems)):
            yield systems[(number + place) % len(systems)]


def run_round(
    system: System, jobs: int, plan: Plan = _USUAL_PLAN, *, in_bulk: bool = False
) -> dict[str, float]:
    """Milliseconds of CPU per job for each process and as "sum", and the "rate" per second."""
    processes = {"worker": system.worker} | system.services
    before = {part: cpu_seconds(each.popen.pid) for part, each in processes.items()}
    began = time.monotonic()
    system.run(jobs, plan, in_bulk=in_bulk)
    seconds = time.monotonic() - began
    spent = {
        part: 1000 * (cpu_seconds(each.popen.pid) - before[part]) / jobs
        for part, each in processes.items()
    }
    return spent | {"sum": sum(spent.values()), "rate": jobs / seconds}
