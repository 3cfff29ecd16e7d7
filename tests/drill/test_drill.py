import json
from functools import partial
from types import SimpleNamespace

import pytest

import holdover
from holdover.drill.waits import faults_of
from holdover.records import Event, Status
from holdover.scratch.family import Family
from tests.support.project import call
from tests.tasks.waits.test_waits import chain


def _delegate(_):
    reply = holdover.wait_for("reply")
    (child,) = holdover.join([holdover.start("napper", input={"log": []})])
    assert (reply, child.status) == ({"ok": True}, "completed")


def _nap(_):
    holdover.sleep("3d")


parent, napper = chain(_delegate), chain(_nap)


@pytest.fixture
def drill_parent(project):
    project.settings["agents"] = {n: {"factory": f"{__name__}:{n}"} for n in ("parent", "napper")}
    return partial(project.command, "drill", "parent", "--input", '{"log": []}', "--yes", "--json")


def test_it_asks_before_it_calls_real_tools(project):
    ran = project.command("drill", "teller", project.plan(call("transfer", to="a")))
    assert (ran.returncode, project.effects()) == (1, [])
    assert "--yes" in ran.stderr


@pytest.mark.timeout(400)
def test_it_kills_a_worker_at_each_boundary_on_a_ledger_of_its_own(project):
    plan = project.plan(call("freeze", account="a"), call("transfer", to="a"))
    ran = project.command("drill", "teller", plan, "--tool", "bank__transfer", "--yes", "--json")
    assert ran.returncode == 0, ran.stderr
    trials = json.loads(ran.stdout)
    assert [(t["killed"], t["calls"][1]["sends"], t["person_needed"]) for t in trials] == [
        (True, 0, True),
        (True, 1, True),
        (True, 1, True),
        (True, 1, False),
        (True, 1, False),
    ]
    assert all(trial["seconds_to_recover"] > 0 for trial in trials)
    transfers = [effect["call_id"] for effect in project.effects() if "to" in effect]
    assert len(transfers) == len(set(transfers)) >= 3
    assert not (project.folder / ".holdover").exists()


def test_a_form_that_it_cannot_fill_is_named(project):
    plan = project.plan(call("loan", to="a"))
    words = ["--tool", "bank__transfer", "--answer", "months=3", "--yes"]
    ran = project.command("drill", "teller", plan, *words)
    assert ran.returncode == 1
    assert "start is required" in ran.stderr


@pytest.mark.timeout(400)
def test_it_skips_time_and_kills_around_a_wait(drill_parent):
    ran = drill_parent("--signal", 'reply={"ok": true}')
    assert ran.returncode == 0, ran.stderr
    trials = json.loads(ran.stdout)
    assert [t["boundary"] for t in trials[5:]] == ["before_wait", "during_wait", "after_wait"]
    found = [(t["killed"], t["status"], t["signals"], t["children"], t["faults"]) for t in trials]
    assert found == [(True, "completed", 1, 1, [])] * 8


@pytest.mark.parametrize(
    ("words", "error"),
    [([], "waits for the signal 'reply'"), (["--signal", "reply=yes"], "not valid JSON")],
)
def test_a_signal_that_it_lacks_or_cannot_read_is_named(drill_parent, words, error):
    ran = drill_parent(*words)
    assert (ran.returncode != 0, error in ran.stderr) == (True, True), ran.stderr


@pytest.mark.parametrize(
    ("taken", "children", "fault"),
    [(0, 1, "never taken"), (2, 1, "more often"), (1, 2, "2 children from 1 calls")],
)
def test_a_lost_signal_and_a_doubled_signal_or_child_are_faults(taken, children, fault):
    job = SimpleNamespace(operation_id="job", agent="a", status=Status.COMPLETED)
    data = {"wait": "signal", "name": "reply", "timed_out": False}
    events = [Event("job", 1, None, "wait_ended", data)] * taken
    family = Family([job] * (1 + children), None)
    (found,) = faults_of(family, events, [("job", "reply")], [("call", "start__a")] * 2)
    assert fault in found
