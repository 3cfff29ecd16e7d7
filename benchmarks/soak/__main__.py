"""python -m benchmarks.soak [--jobs N] [--faults N] [--seed N]"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from benchmarks import soak
from benchmarks.interrupts import run_command
from benchmarks.soak.judge import Evidence, Finding, judge
from benchmarks.soak.lookout import wake_ups
from benchmarks.soak.run import Soak
from benchmarks.soak.world import World
from benchmarks.stack import Stack
from holdover import Client

_FINDINGS_SHOWN = 20
_HISTORIES_SHOWN = 3


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=soak.__doc__)
    parser.add_argument("--jobs", type=int, default=5000, help="at least so many (5000)")
    parser.add_argument("--faults", type=int, default=200, help="exactly so many (200)")
    parser.add_argument("--seed", type=int, help="fixes the jobs and faults, but not their timing")
    options = parser.parse_args()
    if options.jobs < 1 or options.faults < 0:
        parser.error("--jobs must be at least 1, and --faults at least 0")
    seed = random.randrange(10**6) if options.seed is None else options.seed
    _say(f"seed {seed}")

    with Stack() as stack:
        world = World(stack)
        run, began = Soak(world, options.jobs, options.faults, seed, _say), time.monotonic()
        evidence = run.run()
        findings = judge(evidence) + world.fleet.findings
        if run.pending:
            findings.append(Finding("soak stalled", None, f"{len(run.pending)} faults were left"))
        _summarize(run, evidence, time.monotonic() - began)
        print(f"Wake-ups of parked jobs: {wake_ups(world)}")
        _give_verdict(findings, evidence, world.client)
        stack.keep_folder = bool(findings)
    return 1 if findings else 0


def _say(text: str) -> None:
    print(f"{datetime.now(UTC):%H:%M:%S} {text}", flush=True)


def _summarize(run: Soak, evidence: Evidence, seconds: float) -> None:
    actions = Counter(action for action, _ in run.person.replies.values())
    print(f"\n{len(evidence.jobs)} jobs and {run.landed.total()} faults in {seconds:.0f} s")
    for name, count in sorted(run.landed.items()):
        print(f"{count:7} {name}")
    calls = Counter(call.tool for job in evidence.jobs for call in job.calls)
    print(f"Calls by tool: {dict(sorted(calls.items()))}")
    print(f"Children: {sum(each.children for each in evidence.endings.values())}")
    print(f"Effects in the servers' logs: {len(evidence.effects)}")
    print(f"Approvals and forms: {actions['accept']} accepted, {actions['decline']} declined")
    print(f"Reconcile questions: {actions['done']} had happened, {actions['retry']} had not")
    by_kind = Counter(item.partition("-")[0] for item in evidence.doubted)
    print(f"Calls that raised one, by kind of job: {dict(by_kind)}")
    longest = max(evidence.standstill_seconds.values(), default=0)
    print(f"The longest standstill beside an idle worker: {longest:.1f} s")


def _give_verdict(findings: Sequence[Finding], evidence: Evidence, client: Client) -> None:
    if not findings:
        print("PASSED: no job lost, stuck or left standing, no effect twice, no answer misapplied,")
        print("no sleep cut short, each signal taken once, each child started once,")
        print("and no person needed for the server on holdover.servers.")
        return
    print(f"FAILED: {dict(Counter(finding.kind for finding in findings))}")
    for finding in findings[:_FINDINGS_SHOWN]:
        print(f"  {finding.kind}: {finding.operation_id or 'no job'}: {finding.detail}")
    known = [each.operation_id for each in findings if each.operation_id in evidence.endings]
    for operation_id in list(dict.fromkeys(filter(None, known)))[:_HISTORIES_SHOWN]:
        print(f"\nThe history of {operation_id}")
        for event in client.history(operation_id):
            print(f"  {event.at.astimezone(UTC):%H:%M:%S.%f} {event.kind} {event.data}")


if __name__ == "__main__":
    run_command(main)
