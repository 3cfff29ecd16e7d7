"""Jobs that kill their worker, or block its event loop."""

import contextlib
from datetime import timedelta

from holdover import Status
from holdover.workers.host import Host
from tests.support.processes import PATIENCE_SECONDS, until
from tests.support.project import call, completed
from tests.tasks.background import start_attempt

HARMFUL = "tests.workers.harmful"


def test_a_poison_job_fails_after_six_deaths_and_its_neighbour_completes(project):
    project.settings["agents"]["poison"] = {"factory": f"{HARMFUL}:poison"}
    journal = project.journal
    for gate in ("turn-0", "before-death-0", "before-death-1", "before-death-2"):
        journal.close(gate)
    project.client.submit("poison", project.plan(), operation_id="poison")
    project.submit(call("balance", account="a"))
    project.spawn("workers", "tests.workers.respawn")
    # They share three deaths, which makes the neighbour a suspect too.
    for death in range(3):
        journal.wait_for("turn-0", times=death + 1)
        journal.wait_for(f"before-death-{death}")
        journal.open(f"before-death-{death}")
    until(lambda: len(project.events("worker_lost")) == 3, "the third death")
    journal.open("turn-0")

    poisoned = project.wait("poison")
    assert (poisoned.status, len(journal.read("death"))) == (Status.FAILED, 6)
    assert "6 workers" in poisoned.error.message
    assert completed(project.wait()) == "a holds 100"


def test_a_job_that_blocks_the_event_loop_keeps_its_lease(project):
    project.settings["lease_seconds"] = 3
    project.agent["factory"] = f"{HARMFUL}:blocker"
    project.journal.close("blocking")
    project.submit()

    def seen_at():
        return next(each.seen_at for each in project.client.workers() if each.name == "sweeping")

    with contextlib.closing(Host(project.config(), "sweeping", 1)) as other:
        other.start()
        try:
            attempt = start_attempt(project)
            project.journal.wait_for("blocking")
            two_leases_on = seen_at() + timedelta(seconds=6)
            until(lambda: seen_at() >= two_leases_on, "the other worker's sweeps")
        finally:
            project.journal.open("blocking")
        attempt.result(PATIENCE_SECONDS)
    operation = project.client.status("job")
    assert (completed(operation), operation.attempts) == ("unblocked", 1)


def test_a_worker_whose_loop_stays_blocked_exits_and_shows_where(project):
    project.settings["lease_seconds"] = 3
    project.agent["factory"] = f"{HARMFUL}:blocker"
    project.journal.choose("longest-stall", 1.5)
    project.journal.close("blocking")
    project.submit()
    worker = project.worker("stalled")
    assert worker.wait() == 1
    assert "block_the_loop" in worker.output
    project.journal.choose("longest-stall", None)
    project.journal.open("blocking")
    assert project.text() == "unblocked"
