"""Requests that a server turned away, or answered with an error."""

import pytest

from holdover import Status
from holdover.servers.responses import unavailable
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


@pytest.mark.parametrize(
    ("status", "code"),
    [(404, -32601), (400, -32602), (400, -32021), (200, -32602), (200, -32603), (200, -32000)],
)
def test_a_servers_error_goes_to_the_model_and_a_second_try_needs_approval(project, status, code):
    fault = {"status": status, "error": {"code": code, "message": "no such thing"}, "times": 1}
    project.journal.choose("fault", fault)
    project.submit(PAY, PAY)
    assert project.question().request_type == "approval"
    project.answer()
    error, second = project.text().split("; ")
    assert error == f"The server answered with error {code}: no such thing"
    assert second == "sent 10 to acme"


@pytest.mark.parametrize("repeatable", [True, False])
def test_a_durable_servers_outage_is_no_result_of_the_tool(project, repeatable):
    outage = unavailable("The server's database failed")
    error = {"code": outage.code, "message": outage.message}
    project.journal.choose("fault", {"status": 200, "error": error, "times": 2})
    project.server["repeatable"] = repeatable
    project.submit(PAY)
    if repeatable:
        assert (project.text(), len(project.effects())) == ("sent 10 to acme", 1)
    else:
        assert (project.question().request_type, project.effects()) == ("reconcile", [])


@pytest.mark.parametrize(("times", "words"), [(1, "sent 10 to acme"), (2, "-32020: stale")])
def test_after_a_header_mismatch_the_call_is_sent_once_more(project, times, words):
    fault = {"status": 400, "error": {"code": -32020, "message": "stale"}, "times": times}
    project.journal.choose("fault", fault)
    project.submit(PAY)
    assert words in project.text()


def test_a_refusal_keeps_the_servers_explanation_but_not_the_token(project):
    project.server["headers"]["authorization"] = "Bearer hunter2hunter2"
    error = {"code": -32600, "message": "hunter2hunter2 lacks the scope pay"}
    project.journal.choose("fault", {"status": 403, "error": error})
    project.submit(PAY)
    assert "HTTP 403: [redacted] lacks the scope pay." in project.error()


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
    assert "bad token" in (text := project.text())
    assert "hunter2" not in text
    assert "hunter2" not in repr(project.client.history("job"))


def test_authorize_is_asked_again_after_an_answer(project):
    project.settings["authorize"] = "tests.support.hooks:authorize"
    project.submit(call("loan", to=str(project.folder)))
    project.question()
    project.journal.choose("allowed", False)
    project.answer(start="2027-03-01")
    assert "bank__loan" in project.error()
    assert project.effects() == []
