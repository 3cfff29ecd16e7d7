"""A short soak, and proof that its judge rejects each kind of bad log."""

import json
import subprocess
import sys
from dataclasses import replace
from typing import get_args

import pytest

from benchmarks.soak.faults import FAULTS
from benchmarks.soak.jobs import (
    LEASE_SECONDS,
    SCRIPTS,
    Call,
    Job,
    children_of,
    nap_seconds,
    reading,
    signals_of,
)
from benchmarks.soak.judge import CUT_OFF, DECLINED, Effect, Ending, Evidence, judge
from benchmarks.soak.losses import Landing, Loss
from benchmarks.soak.standstills import Look, Sighting, Standstills
from holdover import Status
from holdover.records import WaitKind
from tests.support.project import ROOT

JOBS = [
    Job("a", "plain", ((Call("look", "a/0"), Call("pay", "a/1")), (Call("refund", "a/2"),))),
    Job("b", "guarded", ((Call("enrol", "b/0"),), (Call("refund", "b/1"),))),
]
PAID = Effect("a/1", [], "r1")
REFUNDED = Effect("a/2", ["q1"], "r2")
ENROLLED = Effect("b/0", ["q2", "q3"], "r3")


def completed(*results: str) -> Ending:
    return Ending(Status.COMPLETED, json.dumps(results))


GOOD = Evidence(
    jobs=JOBS,
    effects=[PAID, REFUNDED, ENROLLED],
    endings={"a": completed(reading("a/0"), "r1", "r2"), "b": completed("r3", DECLINED)},
    answers={"a/2": ["q1"], "b/0": ["q2", "q3"], "b/1": [DECLINED]},
    doubted=frozenset({"a/1"}),
    standstill_seconds={"a": 1.9 * LEASE_SECONDS},
    nap_seconds={},
)


def logged(*effects: Effect) -> Evidence:
    return replace(GOOD, effects=effects)


def enrolled_with(*answers: str) -> Evidence:
    return logged(PAID, REFUNDED, replace(ENROLLED, answers=list(answers)))


def ended(**endings: Ending) -> Evidence:
    return replace(GOOD, endings={**GOOD.endings, **endings})


DELEGATE = Call("delegate", "w/2")
CHILDREN = [child.operation_id for child in children_of(DELEGATE)]
FIRST, SECOND = signals_of("w/1")


def waited(*, naps=1.0, took=(FIRST, SECOND), children=0, paid=CHILDREN, told=CHILDREN):
    replies = json.dumps([json.dumps([receipt]) for receipt in told])
    ending = completed("w/0", json.dumps(took), replies)
    return replace(
        GOOD,
        jobs=[Job("w", "local", ((Call("nap", "w/0"), Call("listen", "w/1"), DELEGATE),))],
        effects=[Effect(item, [], item) for item in paid],
        endings={"w": replace(ending, children=len(CHILDREN) + children)},
        nap_seconds={"w/0": naps * nap_seconds("w/0")},
    )


def cut_off(script, *effects):
    job = Job("a", "plain", ((Call("pay", "a/1"),),), "thread", script)
    return replace(GOOD, jobs=[job], effects=effects, endings={"a": completed(CUT_OFF)})


def test_the_judge_accepts_a_good_log() -> None:
    assert judge(GOOD) == judge(waited()) == judge(cut_off("rollback")) == []


@pytest.mark.parametrize(
    ("kind", "evidence"),
    [
        ("effect twice", logged(*GOOD.effects, replace(PAID, receipt="r4"))),
        ("effect lost", logged(REFUNDED, ENROLLED)),
        ("effect lost", cut_off("regenerate")),
        ("effect twice", cut_off("rollback", PAID, PAID)),
        ("stray effect", logged(*GOOD.effects, Effect("c/0", [], "r4"))),
        ("answer misapplied", enrolled_with("q2", "q2")),
        ("answer misapplied", enrolled_with("q3", "q2")),
        ("answer misapplied", enrolled_with("q1", "q3")),
        ("answer misapplied", logged(*GOOD.effects, Effect("b/1", [DECLINED], "r4"))),
        (
            "answer misapplied",  # It ran, and nobody had been asked.
            replace(
                logged(PAID, replace(REFUNDED, answers=[]), ENROLLED),
                answers={**GOOD.answers, "a/2": []},
            ),
        ),
        ("job lost", replace(GOOD, endings={"a": GOOD.endings["a"]})),
        ("job stuck", ended(b=Ending(Status.QUEUED, ""))),
        ("job stuck", ended(b=Ending(Status.RUNNING, ""))),
        ("job stuck", ended(b=Ending(Status.WAITING, ""))),
        ("job failed", ended(b=Ending(Status.FAILED, "why"))),
        ("wrong result", ended(a=completed(reading("a/0"), "r2", "r1"))),
        ("wrong result", ended(a=completed(reading("b/0"), "r1", "r2"))),
        ("wrong result", ended(b=completed("r3", "r2"))),
        ("wrong result", ended(b=completed("r3"))),
        ("person needed", replace(GOOD, doubted=frozenset({"b/0"}))),
        ("job stuck", ended(b=Ending(Status.SUSPENDED, ""))),
        ("sleep cut short", waited(naps=0.99)),
        ("wrong signals", waited(took=(FIRST, FIRST))),
        ("wrong signals", waited(took=(SECOND, FIRST))),
        ("wrong children", waited(children=1)),
        ("effect twice", waited(paid=[*CHILDREN, CHILDREN[0]])),
        ("effect lost", waited(paid=CHILDREN[1:])),
        ("wrong result", waited(told=CHILDREN[::-1])),
        ("wrong result", waited(told=[])),
        ("person needed", replace(waited(), doubted=frozenset({"w/1"}))),
    ],
)
def test_the_judge_rejects_a_bad_log(kind: str, evidence: Evidence) -> None:
    assert {finding.kind for finding in judge(evidence)} == {kind}


@pytest.mark.parametrize(
    ("kinds", "look"),
    [
        ({"job stood still"}, lambda at: Look(at, True, {"a": Sighting(1)})),
        ({"job stood still"}, lambda at: Look(at, at != 5, {"a": Sighting(1, at < 2)})),
        (set(), lambda at: Look(at, True, {"a": Sighting(at // LEASE_SECONDS)})),
        (set(), lambda at: Look(at, True, {"a": Sighting(1, is_excused=True)})),
        (set(), lambda at: Look(at, at < LEASE_SECONDS, {"a": Sighting(1)})),
        (set(), lambda at: Look(at, True, {"a": Sighting(1)} if at % LEASE_SECONDS else {})),
    ],
    ids=["still", "still, with pauses", "moving", "in a call", "all busy", "not due"],
)
def test_the_judge_rejects_a_job_that_stands_still_beside_an_idle_worker(kinds, look) -> None:
    standstills = Standstills()
    for at in range(4 * LEASE_SECONDS):
        standstills.note(look(at))
    evidence = replace(GOOD, standstill_seconds=standstills.longest)
    assert {finding.kind for finding in judge(evidence)} == kinds


@pytest.mark.parametrize(
    ("fault", "worker", "leases_later", "is_excused"),
    [
        ("worker killed", "w1", 100, True),
        ("worker killed", "w1", -1, False),
        ("worker killed", "w2", 0, False),
        ("worker frozen past its lease", "w1", 3, True),
        ("worker frozen past its lease", "w1", 5, False),
        ("PostgreSQL crashed", "w2", 0.5, True),
        ("PostgreSQL crashed", "w2", 2, False),
        ("PostgreSQL connections cut", "w1", 0, False),
    ],
)
def test_the_judge_rejects_a_live_worker_taken_for_dead(fault, worker, leases_later, is_excused):
    assert fault in FAULTS
    loss = Loss("w1", 100 + leases_later * LEASE_SECONDS, "a")
    evidence = replace(GOOD, losses=[loss], landings=[Landing(fault, worker, 99, 100)])
    kinds = [finding.kind for finding in judge(evidence)]
    assert kinds == ([] if is_excused else ["live worker taken for dead"])


# The soak notices by itself when jobs stand still. This limit only has to outlast a slow machine.
@pytest.mark.timeout(600)
def test_jobs_come_through_every_kind_of_fault(capfd) -> None:
    options = ["--jobs", "120", "--faults", "18", "--seed", "1"]
    with subprocess.Popen([sys.executable, "-m", "benchmarks.soak", *options], cwd=ROOT) as soak:
        try:
            assert soak.wait() == 0
        finally:
            soak.terminate()  # Unlike a kill, this lets it end what it has started.
    summary, _, woken = capfd.readouterr().out.partition("Wake-ups of parked jobs")
    assert all(fault in summary for fault in FAULTS)
    assert all(f"'{script}'" in summary for script in SCRIPTS)
    assert all(f"'{kind}'" in woken for kind in get_args(WaitKind))
