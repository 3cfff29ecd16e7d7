"""Jobs that kill their worker, or block its event loop."""

import asyncio
import contextlib
import re
import signal
import time
from datetime import timedelta

import pytest

from holdover import Status
from holdover.tasks.concurrency import job_loop
from holdover.workers.host import Host
from tests.support.processes import PATIENCE_SECONDS, free_port, until
from tests.support.project import call, completed
from tests.tasks.background import start_attempt
from tests.telemetry.instruments import statuses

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


def beside_a_blocker(project):
    project.agent["factory"] = f"{HARMFUL}:neighbour"
    project.settings["agents"]["blocker"] = {"factory": f"{HARMFUL}:blocker"}
    project.journal.close("blocking")


def block(project):
    project.client.submit("blocker", project.plan(), operation_id="culprit")
    project.journal.wait_for("blocking")


def test_a_job_that_blocks_the_loop_is_named_and_times_no_neighbour_out(project):
    journal, port = project.journal, free_port()
    project.settings["monitoring"] = {"port": port}
    project.server["timeout_seconds"] = project.agent["model_timeout_seconds"] = 4
    project.agent["local_tools"] = {"post": {"timeout_seconds": 4}}
    beside_a_blocker(project)
    gates = ["after-effect", "posting", "turn-2"]
    for gate in gates:
        journal.close(gate)
    project.submit(call("transfer", to="acme"), id="server")
    project.submit({"name": "post", "args": {"journal": str(project.folder)}}, id="local")
    project.submit(*[call("balance", account="a")] * 2, id="model")
    worker = project.worker("only", concurrency=8)
    for gate in gates:
        journal.wait_for(gate)
    block(project)
    for gate in gates:
        journal.open(gate)
    until(lambda: statuses(port) == (200, 503), "a block that outlasts the timeouts")
    journal.open("blocking")

    jobs = [project.wait(name) for name in ("server", "local", "model")]
    assert [completed(job) for job in jobs[:2]] == ["sent 10 to acme", "posted"]
    assert [(job.status, job.attempts) for job in jobs] == [(Status.COMPLETED, 1)] * 3
    (warning,) = [line for line in worker.output.splitlines() if "is blocking" in line]
    assert "operation=culprit" in warning
    assert re.search(r"harmful\.py:\d+ in block_the_loop", warning)
    until(lambda: statuses(port) == (200, 200))


@pytest.mark.parametrize(("end", "code"), [("limit", 1), ("SIGTERM", 0)])
def test_a_worker_that_exits_with_its_loop_blocked_blames_only_that_job(project, end, code):
    journal = project.journal
    project.settings["shutdown_seconds"] = 0.1
    beside_a_blocker(project)
    journal.choose("longest-stall", 3 if end == "limit" else None)
    journal.close("after-effect")
    project.submit(call("transfer", to="acme"))
    worker = project.worker("stalled")
    journal.wait_for("after-effect")
    block(project)
    journal.open("after-effect")
    if end == "SIGTERM":
        worker.send(signal.SIGTERM)
    assert worker.wait() == code
    assert re.search(r"harmful\.py:\d+ in block_the_loop", worker.output)
    journal.choose("longest-stall", None)
    journal.open("blocking")
    assert (project.text(), project.text("culprit")) == ("sent 10 to acme", "unblocked")
    assert (len(project.effects()), project.events("worker_lost")) == (1, [])
    assert len(project.events("worker_lost", "culprit")) == 1


def test_a_job_that_keeps_blocking_the_loop_still_reaches_its_timeout(monkeypatch):
    monkeypatch.setattr(job_loop, "_LONGEST_TURN_SECONDS", 0)
    monkeypatch.setattr(job_loop, "LONGEST_DELAY_SECONDS", 0.1)

    async def block():
        async with asyncio.timeout(0.1):
            for _ in range(100):
                time.sleep(0.05)
                await asyncio.sleep(0)

    with asyncio.Runner(loop_factory=job_loop.JobLoop) as runner, pytest.raises(TimeoutError):
        runner.run(block())
