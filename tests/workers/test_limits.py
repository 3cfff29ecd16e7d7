"""Limits and `--agents`, with real workers."""

from holdover import Status
from holdover.ledger.sql import tables
from tests.support.processes import until
from tests.support.project import call, completed

PAY = call("transfer", to="acme")


def test_limits_hold_across_workers_and_through_a_kill(project, on_servers):
    project.settings["max_running_per_user"] = 2
    project.agent["max_running"] = 3
    project.server["max_calls"] = 1
    project.ready(*(workers := {name: project.worker(name, 2) for name in "ab"}).values())
    project.journal.close("reading")
    look, client = call("balance", account="a"), project.client
    names = [f"{user}{n}" for user in ("ann", "bob") for n in range(3)]
    for name in names:
        project.submit(look, id=name, user=name[:3])

    def in_line_for_the_server():
        found = tables.tickets.select().filter_by(line="server bank")
        return client.backend.database.read(lambda tx: tx.execute(found).all())

    project.journal.wait_for("turn-0", 3)
    project.journal.wait_for("reading")
    until(lambda: len(in_line_for_the_server()) == 2, "a call of each worker")
    held_by = [client.status(name).held_by for name in names]
    assert held_by == [None, None, "user ann", None, "agent teller", "user bob"]
    (sender,) = (name for name in names if project.events("call_sent", name))
    workers[client.status(sender).worker].kill()
    project.journal.wait_for("reading", 2)
    project.journal.open("reading")
    assert {completed(project.wait(name)) for name in names} == {"a holds 100"}
    until(lambda: not in_line_for_the_server(), "the last ticket to be given up")


def test_a_worker_leaves_other_agents_jobs_to_those_that_have_them(project, either_stack):
    project.settings["agents"]["heavy"] = project.agent
    light = project.spawn("light", "holdover", "worker", "--name", "light", "--agents", "teller")
    project.ready(light)
    project.client.submit("heavy", project.plan(call("loan", to="ann")), operation_id="heavy")
    project.submit(PAY)
    assert completed(project.wait()) == "sent 10 to acme"
    assert project.client.status("heavy").status is Status.QUEUED
    project.spawn("big", "holdover", "worker", "--name", "big", "--agents", "heavy")
    project.wait("heavy")
    project.answer(id="heavy", start="2030-01-01")
    assert completed(project.wait("heavy")) == "lent to ann from 2030-01-01"
    assert {each["worker"] for each in project.events("claimed", "heavy")} == {"big"}


def test_an_unknown_agent_is_refused_with_the_nearest_name(project):
    refused = project.command("worker", "--agents", "teller,tellr")
    assert (refused.returncode, "Did you mean 'teller'" in refused.stderr) == (1, True)
