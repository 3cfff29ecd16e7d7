"""How soon an idle stack acts on a submit and on an answer, beside the baseline."""

import argparse
import math
import random
import statistics
import time
from collections.abc import Sequence

from benchmarks.interrupts import run_command
from benchmarks.load.agent import Plan
from benchmarks.load.figures import Figures, positive
from benchmarks.load.systems import BASELINE, STACKS, Holdover, System, start
from benchmarks.stack import Stack
from holdover.broker.embedded import Transport
from holdover.workers.celery.app import DEFAULT_CONCURRENCY

_WARM_UPS = 3
_TITLES = {"submit": "submit to first model call, ms", "answer": "answer to next round, ms"}


def sample(system: System) -> dict[str, float]:
    plan = Plan("ask", calls=1) if isinstance(system, Holdover) else Plan(calls=0)
    (job,) = system.new_jobs(1)
    began = _random_moment()
    system.submit(job, plan)
    found = {"submit": 1000 * (system.first("start", job) - began)}
    if isinstance(system, Holdover):
        question_id = system.question_of(job)
        began = _random_moment()
        system.client.answer(question_id, "accept", {"code": "7"})
        found["answer"] = 1000 * (system.first("effect", job) - began)
    system.finish([job], plan)
    return found


def _random_moment() -> float:
    """Without a random pause, samples would fall into step with the embedded broker's polling."""
    time.sleep(random.uniform(0, Transport.polling_interval))
    return time.monotonic()


def _percentiles(samples: Sequence[float]) -> str:
    slow = sorted(samples)[math.ceil(0.99 * len(samples)) - 1]
    return f"{statistics.median(samples):.1f} / {slow:.1f} / {max(samples):.1f}"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.latency", description=__doc__)
    parser.add_argument("--samples", type=positive, default=200, help="for each system (200)")
    options = parser.parse_args()
    figures = Figures()
    for name in (BASELINE, *STACKS):
        with Stack() as stack:
            system = start(name, stack, DEFAULT_CONCURRENCY)
            for _ in range(_WARM_UPS):
                sample(system)
            for _ in range(options.samples):
                figures.add(name, sample(system))
    print("From before the client's call, so with its commit. One job at a time.")
    print(f"Median / 99th percentile / slowest of {options.samples} samples.\n")
    print(figures.table(_TITLES, _percentiles))
    return 0


if __name__ == "__main__":
    run_command(main)
