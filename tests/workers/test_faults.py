"""Real workers that are frozen, stopped or killed. The worker that takes over is in process."""

import os
import signal

import pytest

from holdover import Status
from tests.support.processes import until
from tests.support.project import call, completed

PAY = call("transfer", to="acme")


def busy_worker(project):
    """It has one job whose call has had its effect, and one that waits for its model."""
    worker = project.worker("busy")
    project.journal.close("after-effect")
    project.submit(PAY, id="calling")
    project.journal.wait_for("after-effect")
    project.journal.close("turn-0")
    project.submit(call("transfer", to="other"), id="thinking")
    project.journal.wait_for("turn-0", times=2)
    return worker


def open_gates(project):
    project.journal.open("after-effect")
    project.journal.open("turn-0")


# Not on SQLite, where a worker that freezes within a write holds all the others up.
@pytest.mark.usefixtures("on_servers")
def test_a_frozen_worker_that_wakes_adds_nothing_but_its_result(project):
    project.settings["lease_seconds"] = 3
    worker = busy_worker(project)
    worker.send(signal.SIGSTOP)
    os.waitpid(worker.popen.pid, os.WUNTRACED)
    open_gates(project)
    assert project.question("calling").request_type == "reconcile"
    assert project.text("thinking") == "sent 10 to other"
    project.stop_host()
    history = project.client.history("thinking")

    worker.send(signal.SIGCONT)
    until(lambda: project.events("question_withdrawn", "calling"), "the late result")
    assert completed(project.wait("calling")) == "sent 10 to acme"
    worker.send(signal.SIGTERM)
    assert worker.wait() == 0
    assert [each["late"] for each in project.events("call_returned", "calling")] == [True]
    assert project.client.history("thinking") == history
    assert project.effects("to") == [("acme",), ("other",)]


def test_sigterm_lets_a_call_finish_drops_a_model_call_and_hands_both_jobs_back(project):
    project.settings["shutdown_seconds"] = 600
    worker = busy_worker(project)
    worker.send(signal.SIGTERM)
    until(lambda: project.events("handed_back", "thinking"), "the model call to be dropped")
    assert project.client.status("calling").status is Status.RUNNING
    project.journal.open("after-effect")
    assert worker.wait() == 0
    assert project.journal.read("turn-1") == []
    for name in ("calling", "thinking"):
        operation = project.client.status(name)
        assert (operation.status, operation.attempts) == (Status.QUEUED, 1)

    open_gates(project)
    assert project.text("calling") == "sent 10 to acme"
    assert project.text("thinking") == "sent 10 to other"
    assert project.effects("to") == [("acme",), ("other",)]


def test_a_call_that_outlasts_shutdown_seconds_is_put_to_a_person(project):
    project.settings["shutdown_seconds"] = 0.5
    project.journal.close("after-effect")
    project.submit(PAY)
    worker = project.worker("stopping")
    project.journal.wait_for("after-effect")
    worker.send(signal.SIGTERM)
    assert worker.wait() == 0
    assert len(project.events("handed_back")) == 1
    project.journal.open("after-effect")
    assert (project.question().request_type, len(project.effects())) == ("reconcile", 1)


@pytest.mark.usefixtures("on_servers")
def test_a_killed_workers_jobs_do_not_wait_for_a_long_lease(project):
    project.settings["lease_seconds"] = 3600
    busy_worker(project).kill()
    open_gates(project)
    assert project.text("thinking") == "sent 10 to other"
    assert project.question("calling").request_type == "reconcile"
    assert project.effects("to") == [("acme",), ("other",)]
