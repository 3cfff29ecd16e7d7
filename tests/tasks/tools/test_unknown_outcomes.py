"""A request has left, and no response says what it did."""

from datetime import timedelta

import pytest

from holdover import Status
from tests.support.project import asked, call

PAY = call("transfer", to="acme")
ONE_502 = {"status": 502, "times": 1}


def sends(project):
    return len(project.events("call_sent"))


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 500},
        {"status": 503},
        {"status": 200, "error": {"code": -32000, "message": "Connection closed"}},
        {"status": 200, "headers": {"content-type": "text/html"}},
        {"status": 202},
        {"status": 303},
        {
            "status": 400,
            "error": {"code": -32602, "message": "?", "data": {"reason": "call_id_in_use"}},
        },
    ],
)
def test_it_is_put_to_a_person_and_not_to_the_model(project, fault):
    project.journal.choose("fault", fault)
    project.submit(PAY)
    assert project.question().request_type == "reconcile"
    assert (sends(project), project.journal.read("turn-1")) == (1, [])


def test_a_timeout_is_an_unknown_outcome(project):
    project.server["tools"] = {"transfer": {"timeout_seconds": 1}}
    project.journal.close("after-effect")
    project.submit(PAY)
    assert "timeout_seconds" in project.question().message
    assert sends(project) == 1


def test_each_retry_by_a_person_permits_one_send(project):
    project.journal.choose("fault", {"status": 502, "times": 2})
    project.submit(PAY)
    for sent in (1, 2):
        assert (project.question().request_type, sends(project)) == ("reconcile", sent)
        project.answer("retry")
    assert (project.text(), len(project.effects())) == ("sent 10 to acme", 1)


def test_a_request_that_was_certainly_not_run_does_not_use_the_permission_up(project):
    project.journal.choose("fault", ONE_502)
    project.submit(PAY)
    project.question()
    project.journal.choose("fault", {"status": 429, "times": 2})
    project.answer("retry")
    assert (project.text(), sends(project)) == ("sent 10 to acme", 3)


def test_failing_the_job_lists_the_call_and_a_retry_asks_again(project):
    project.journal.choose("fault", ONE_502)
    project.submit(PAY)
    project.question()
    project.answer("fail")
    assert "bank__transfer" in project.error()
    (unknown,) = project.client.status("job").unknown_calls
    assert (unknown.tool, unknown.arguments) == ("bank__transfer", {"to": "acme"})
    project.client.retry("job")
    assert (project.question().request_type, sends(project)) == ("reconcile", 1)


@pytest.mark.parametrize(
    ("made", "policy"),
    [
        (call("balance", account="a"), {}),
        (call("freeze", account="a"), {}),
        (PAY, {"transfer": {"repeatable": True}}),
        (call("invoice", to="a"), {"invoice": {"idempotency_argument": "key"}}),
    ],
)
def test_what_is_safe_is_sent_again_as_the_same_call(project, made, policy):
    project.server["tools"] = policy
    project.journal.choose("fault", ONE_502)
    project.submit(made)
    project.text()
    first, second = project.events("call_sent")
    assert first["call_id"] == second["call_id"]


def test_the_config_overrides_a_servers_hints(project):
    project.server["repeatable"] = False
    project.journal.choose("fault", ONE_502)
    project.submit(call("freeze", account="a"))
    assert project.question().request_type == "reconcile"


def test_what_was_safe_when_it_was_sent_must_still_be(project):
    project.server["repeatable"] = True
    project.journal.choose("fault", ONE_502)
    project.submit(PAY)
    assert project.attempt().status is Status.QUEUED
    del project.server["repeatable"]
    assert (project.question().request_type, sends(project)) == ("reconcile", 1)


def test_what_is_safe_now_must_have_been_when_it_was_sent(project):
    project.journal.choose("fault", ONE_502)
    project.submit(PAY)
    project.question()
    project.answer("fail")
    project.error()
    project.server["repeatable"] = True
    project.client.retry("job")
    assert (project.question().request_type, sends(project)) == ("reconcile", 1)


def test_an_idempotency_key_is_trusted_for_a_day(project, monkeypatch):
    project.server["tools"] = {"invoice": {"idempotency_argument": "key"}}
    project.journal.choose("fault", ONE_502)
    project.submit(call("invoice", to="a"))
    assert project.attempt().status is Status.QUEUED
    monkeypatch.setattr(
        "holdover.tasks.attempt.attempt.Attempt.now",
        lambda self: self.claim.claimed_at + timedelta(days=1),
    )
    assert (project.question().request_type, sends(project)) == ("reconcile", 1)


@pytest.fixture
def reconciled(project):
    policy = {"reconcile": "tests.support.hooks:reconcile", "timeout_seconds": 2}
    project.server["tools"] = {"transfer": policy}
    project.journal.choose("fault", ONE_502)
    project.submit(call("transfer", to=str(project.folder)))
    return project


def test_a_reconciler_that_finds_the_effect_gives_the_result(reconciled):
    reconciled.journal.choose("verdict", "happened")
    assert (reconciled.text(), sends(reconciled)) == ('{"receipt": 7}', 1)
    (seen,) = reconciled.journal.read("reconciled")
    assert (seen["server"], seen["tool"]) == ("bank", "transfer")


def test_not_happened_counts_only_once_the_request_can_no_longer_be_running(reconciled):
    reconciled.journal.choose("verdict", "not")
    reconciled.text()
    first, second = (e.at for e in reconciled.client.history("job") if e.kind == "call_sent")
    assert second - first >= timedelta(seconds=2)
    assert len(reconciled.journal.read("reconciled")) == 2


def test_an_effect_that_lands_late_is_found_by_the_second_look(reconciled):
    reconciled.journal.choose("verdict", "not")
    assert reconciled.attempt().status is Status.QUEUED
    reconciled.journal.choose("verdict", "happened")
    assert (reconciled.text(), sends(reconciled)) == ('{"receipt": 7}', 1)


@pytest.mark.parametrize("verdict", ["unsure", "one that makes it raise"])
def test_a_reconciler_that_cannot_tell_leaves_it_to_a_person(reconciled, verdict):
    reconciled.journal.choose("verdict", verdict)
    assert asked(reconciled.run()).request_type == "reconcile"


def test_a_refused_repeat_does_not_show_that_the_first_request_was_not_run(project):
    project.server["tools"] = {"invoice": {"idempotency_argument": "key"}}
    project.journal.choose("fault", ONE_502)
    project.submit(call("invoice", to="a"))
    project.attempt()
    in_use = {"code": -32602, "message": "key in use"}
    project.journal.choose("fault", {"status": 400, "error": in_use})
    question = project.question()
    assert question.request_type == "reconcile"
    assert "key in use" in question.message
