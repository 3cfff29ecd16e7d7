"""python -m benchmarks.recovery [--kills N] [--freezes N] [--stack embedded|servers]"""

import argparse
import signal
import statistics
import sys
from collections.abc import Callable, Sequence

from benchmarks import recovery
from benchmarks.interrupts import run_command
from benchmarks.recovery.trial import Trial
from benchmarks.stack import Stack

_STACKS = {"embedded": "embedded", "servers": "Redis + PostgreSQL"}
_KILL_TARGET_SECONDS = {"embedded": 0.5, "servers": 1}
# After a freeze, this counts from the end of the lease.
_FREEZE_TARGET_SECONDS = 2


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.recovery", description=recovery.__doc__)
    parser.add_argument("--kills", type=int, default=20, help="samples for each stack (20)")
    parser.add_argument("--freezes", type=int, default=5, help="samples for each stack (5)")
    parser.add_argument("--stack", choices=_STACKS, help="only this one")
    options = parser.parse_args()
    if min(options.kills, options.freezes) < 0 or options.kills + options.freezes == 0:
        parser.error("ask for at least one sample, and for no negative number of them")

    rows: list[tuple[str, bool]] = []
    for name in [options.stack] if options.stack else _STACKS:
        with Stack() as stack:
            trial = Trial(stack, on_servers=name == "servers")
            if kills := _sample(trial, name, signal.SIGKILL, options.kills):
                target = _KILL_TARGET_SECONDS[name]
                rows.append(_row(name, "kill -9", kills, statistics.median, target))
            if freezes := _sample(trial, name, signal.SIGSTOP, options.freezes):
                target = trial.lease_seconds + _FREEZE_TARGET_SECONDS
                rows.append(_row(name, "freeze", freezes, max, target))
    print("| stack | fault | samples | min | median | max | target |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    print("\n".join(text for text, _ in rows))
    return 0 if all(is_met for _, is_met in rows) else 1


def _sample(trial: Trial, stack: str, blow: signal.Signals, count: int) -> list[float]:
    samples = []
    for number in range(1, count + 1):
        sample = trial.strike(blow)
        times = f"{sample.seconds:.2f} s, queued again after {sample.noticing_seconds:.2f} s"
        print(f"{stack} {blow.name} {number}/{count}: {times}", file=sys.stderr)
        samples.append(sample.seconds)
    return samples


def _row(
    stack: str,
    fault: str,
    samples: Sequence[float],
    judged: Callable[[Sequence[float]], float],
    target_seconds: float,
) -> tuple[str, bool]:
    is_met = judged(samples) <= target_seconds
    spread = [f"{each(samples):.2f} s" for each in (min, statistics.median, max)]
    target = f"{judged.__name__} within {target_seconds:g} s: {'met' if is_met else 'MISSED'}"
    return f"| {' | '.join([_STACKS[stack], fault, str(len(samples)), *spread, target])} |", is_met


if __name__ == "__main__":
    run_command(main)
