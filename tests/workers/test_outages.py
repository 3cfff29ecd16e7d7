"""The database or the broker goes away under a real worker, and comes back."""

import signal

import pytest

from tests.support.processes import until
from tests.support.project import asked, call, completed
from tests.support.services import Postgres


@pytest.fixture
def own_postgres():
    server = Postgres()
    yield server
    server.remove()


def test_a_result_that_arrives_while_postgresql_is_down_needs_no_person(own_postgres, project):
    project.settings["database"] = own_postgres.url()
    project.journal.close("after-effect")
    project.submit(call("transfer", to="acme"))
    worker = project.worker("only")
    project.journal.wait_for("after-effect")
    own_postgres.crash()
    project.journal.open("after-effect")
    until(lambda: "Holding" in worker.output, "the worker to hold its write")
    assert project.journal.read("turn-1") == []
    own_postgres.start()
    assert (completed(project.wait()), len(project.effects())) == ("sent 10 to acme", 1)
    assert project.events("asked") == []


@pytest.mark.usefixtures("on_servers")
def test_what_was_accepted_while_redis_was_down_runs_once_it_is_back(project, redis):
    project.worker("only")
    project.submit(call("loan", to="answered"))
    asked(project.wait())
    redis.kill()
    project.answer(start="2027-03-01")
    project.submit(call("transfer", to="new"), id="new")
    redis.start()
    completed(project.wait())
    completed(project.wait("new"))
    assert sorted(project.effects("to")) == [("answered",), ("new",)]


@pytest.mark.usefixtures("on_servers")
def test_a_worker_stops_in_order_though_redis_has_gone_silent(project, redis):
    project.settings["shutdown_seconds"] = 1
    project.journal.close("turn-0")
    project.submit()
    worker = project.worker("only")
    project.journal.wait_for("turn-0")
    redis.process.send(signal.SIGSTOP)
    project.submit(id="new")  # It takes as long as the broker's timeout, as the worker's events do.
    worker.send(signal.SIGTERM)
    assert (worker.wait(), project.events("handed_back") != []) == (0, True)
    assert [each.status for each in project.client.workers()] == ["stopped"]
    assert "EMERGENCY" not in worker.output
