import json

import pytest

from tests.support.project import call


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
