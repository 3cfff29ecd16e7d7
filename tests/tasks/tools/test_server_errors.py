"""Requests that certainly did not run."""

import pytest

from holdover import Status
from tests.support.project import call

PAY = call("transfer", to="acme")


@pytest.mark.parametrize("status", [408, 429])
def test_a_passing_refusal_is_tried_again_without_a_person(project, status):
    project.journal.choose("fault", {"status": status, "times": 1})
    project.submit(PAY)
    assert (project.text(), len(project.effects())) == ("sent 10 to acme", 1)


def test_retry_after_is_honoured(project):
    project.journal.choose("fault", {"status": 429, "headers": {"retry-after": "120"}})
    project.submit(PAY)
    assert project.attempt().status is Status.QUEUED
    assert [event["seconds"] for event in project.events("backed_off")] == [120]


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_final_refusal_fails_at_once_and_retry_goes_on(project, status):
    project.journal.choose("fault", {"status": status, "times": 1})
    project.submit(call("balance", account="a"))
    message = project.error()
    assert f"HTTP {status}" in message
    assert "bank__balance" in message
    assert project.client.status("job").unknown_calls == []
    project.client.retry("job")
    assert project.text() == "a holds 100"
    assert len(project.journal.read("turn-0")) == 1


@pytest.mark.parametrize(("status", "code"), [(404, -32601), (400, -32602), (200, -32602)])
def test_a_refused_tool_or_argument_goes_to_the_model(project, status, code):
    fault = {"status": status, "error": {"code": code, "message": "no such thing"}, "times": 1}
    project.journal.choose("fault", fault)
    project.submit(PAY, PAY)
    refusal, second = project.text().split("; ")
    assert "no such thing" in refusal
    assert second == "sent 10 to acme"


def test_a_server_that_is_down_is_waited_for(project, own_bank):
    project.submit(call("balance", account="a"), id="warm")
    project.text("warm")
    own_bank.kill()
    project.submit(PAY)
    assert project.attempt().status is Status.QUEUED
    own_bank.start()
    assert (project.text(), len(project.effects())) == ("sent 10 to acme", 1)


def test_passing_errors_end_after_retry_for_seconds(project):
    project.settings["retry_for_seconds"] = 0.5
    project.journal.choose("fault", {"status": 429})
    project.submit(PAY)
    assert "HTTP 429" in project.error()


def test_a_stumble_during_discovery_does_not_make_a_server_an_older_one(project):
    project.journal.choose("fault", {"method": "server/discover", "status": 503, "times": 1})
    project.submit(call("loan", to="acme"))
    assert project.question().request_type == "form"
    assert len(project.journal.read("fault")) == 1


def test_a_secret_in_an_error_is_not_stored(project, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", "hunter2hunter2")
    project.server["headers"]["authorization"] = "${BANK_TOKEN}"
    error = {"code": -32603, "message": "bad token hunter2hunter2"}
    project.journal.choose("fault", {"status": 200, "error": error})
    project.submit(PAY)
    assert "bad token ${BANK_TOKEN}" in project.question().message
    assert "hunter2" not in repr(project.client.history("job"))


def test_authorize_is_asked_again_after_an_answer(project):
    project.settings["authorize"] = "tests.support.hooks:authorize"
    project.submit(call("loan", to=str(project.folder)))
    project.question()
    project.journal.choose("allowed", False)
    project.answer(start="2027-03-01")
    assert "bank__loan" in project.error()
    assert project.effects() == []
