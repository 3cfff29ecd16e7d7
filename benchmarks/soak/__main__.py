"""python -m benchmarks.soak [--jobs N] [--faults N] [--seed N] [--runs N]"""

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
from benchmarks.soak.traffic import Traffic, all_operations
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
    parser.add_argument("--runs", type=int, default=1, help="share them among so many seeds (1)")
    options = parser.parse_args()
    if not 1 <= options.runs <= options.jobs or options.faults < 0:
        parser.error("--runs must be from 1 to --jobs, and --faults at least 0")
    first = random.randrange(10**6) if options.seed is None else options.seed
    total, failed = Counter[str](), []
    for number in range(options.runs):
        jobs, faults = (len(range(number, n, options.runs)) for n in (options.jobs, options.faults))
        counts = _run_once(jobs, faults, first + number)
        total.update(counts)
        failed += [first + number] if counts["findings"] else []
    if options.runs > 1:
        print(f"\nIn {options.runs} runs, with the seeds {first} to {first + options.runs - 1}:")
        for name, count in total.items():
            print(f"{count:7} {name}")
        print(f"FAILED with the seeds {failed}" if failed else "PASSED with every seed")
    return 1 if failed else 0


def _run_once(jobs: int, faults: int, seed: int) -> dict[str, int]:
    """On servers of its own. Returns what is added up over the runs."""
    _say(f"--jobs {jobs} --faults {faults} --seed {seed}")
    with Stack() as stack:
        world = World(stack)
        run, began = Soak(world, jobs, faults, seed, _say), time.monotonic()
        evidence = run.run()
        findings = run.traffic.findings + judge(evidence) + world.fleet.findings
        if run.pending:
            findings.append(Finding("soak stalled", None, f"{len(run.pending)} faults were left"))
        seconds = time.monotonic() - began
        _summarize(run, evidence, seconds)
        print(f"Wake-ups of parked jobs: {wake_ups(world)}")
        _give_verdict(findings, run.traffic, world.client)
        stack.keep_folder = bool(findings)
    return {
        "jobs": len(evidence.jobs),
        "of them with a script": sum(bool(job.script) for job in evidence.jobs),
        "faults": len(evidence.landings),
        "effects": len(evidence.effects),
        "calls that raised a reconcile question": len(evidence.doubted),
        "seconds": round(seconds),
        "findings": len(findings),
    }


def _say(text: str) -> None:
    print(f"{datetime.now(UTC):%H:%M:%S} {text}", flush=True)


def _summarize(run: Soak, evidence: Evidence, seconds: float) -> None:
    actions = Counter(action for action, _ in run.person.replies.values())
    print(f"\n{len(evidence.jobs)} jobs and {len(evidence.landings)} faults in {seconds:.0f} s")
    for name, count in sorted(Counter(each.fault for each in evidence.landings).items()):
        print(f"{count:7} {name}")
    calls = Counter(call.tool for job in evidence.jobs for call in job.calls)
    print(f"Calls by tool: {dict(sorted(calls.items()))}")
    print(f"Jobs by script: {dict(Counter(job.script for job in evidence.jobs if job.script))}")
    print(f"Jobs taken from a lost worker: {len(evidence.losses)}")
    print(f"Children: {sum(each.children for each in evidence.endings.values())}")
    print(f"Effects in the servers' logs: {len(evidence.effects)}")
    print(f"Approvals and forms: {actions['accept']} accepted, {actions['decline']} declined")
    print(f"Reconcile questions: {actions['done']} had happened, {actions['retry']} had not")
    by_kind = Counter(item.partition("-")[0] for item in evidence.doubted)
    print(f"Calls that raised one, by kind of job: {dict(by_kind)}")
    longest = max(evidence.standstill_seconds.values(), default=0)
    print(f"The longest standstill beside an idle worker: {longest:.1f} s")


def _give_verdict(findings: Sequence[Finding], traffic: Traffic, client: Client) -> None:
    if not findings:
        print("PASSED: no job lost, stuck or left standing, no effect twice, no answer misapplied,")
        print("no sleep cut short, each signal taken once, each child started once,")
        print("no live worker taken for dead, each rejoined stream whole,")
        print("and no person needed for the server on holdover.servers.")
        return
    print(f"FAILED: {dict(Counter(finding.kind for finding in findings))}")
    for finding in findings[:_FINDINGS_SHOWN]:
        print(f"  {finding.kind}: {finding.operation_id or 'no job'}: {finding.detail}")
    names = dict.fromkeys(each.operation_id for each in findings if each.operation_id)
    oldest_first = all_operations(client)[::-1]
    for name in list(names)[:_HISTORIES_SHOWN]:
        for operation in (each for each in oldest_first if traffic.name_of(each) == name):
            print(f"\nThe history of {name}: operation {operation.operation_id}")
            for event in client.history(operation.operation_id):
                print(f"  {event.at.astimezone(UTC):%H:%M:%S.%f} {event.kind} {event.data}")


if __name__ == "__main__":
    run_command(main)
