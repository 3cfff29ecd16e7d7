"""Calls that run their course."""

import pytest

from holdover.records import Usage
from tests.support.project import ROOT, call

PAY = call("transfer", to="acme")


def test_identical_calls_are_separate_calls(project, either_stack):
    project.submit(PAY, [PAY, PAY])
    assert project.text() == "; ".join(["sent 10 to acme"] * 3)
    assert len(set(project.effects("call_id"))) == len(project.effects()) == 3


def test_status_counts_model_calls_and_tokens(project):
    project.submit(PAY)
    assert project.run().usage == Usage(model_calls=2, input_tokens=14, output_tokens=4)


def test_a_call_that_needs_approval_waits_for_it(project):
    project.server["tools"] = {"transfer": {"approval": True}}
    project.submit(PAY)
    question = project.question()
    assert (question.request_type, question.tool) == ("approval", "bank__transfer")
    assert (question.arguments, project.effects()) == ({"to": "acme"}, [])
    project.answer()
    assert (project.text(), len(project.effects())) == ("sent 10 to acme", 1)


def test_edited_arguments_are_the_ones_that_run(project):
    project.server["approval"] = True
    project.submit(PAY)
    project.question()
    project.answer(amount=3)
    assert (project.text(), project.effects("to", "amount")) == ("sent 3 to acme", [("acme", 3)])


def test_a_declined_call_stays_declined_though_the_config_stops_asking(project):
    project.server["approval"] = True
    project.submit(PAY)
    project.question()
    project.answer("decline", reason="wrong payee")
    del project.server["approval"]
    assert "wrong payee" in project.text()
    assert project.effects() == []


def test_an_approval_covers_one_call(project):
    project.server["approval"] = True
    project.submit(PAY, PAY)
    first = project.question()
    project.answer()
    assert project.question().question_id != first.question_id
    assert len(project.effects()) == 1


def test_repeating_a_call_that_reported_an_error_needs_approval(project):
    project.submit(call("wire", to="acme"), call("wire", to="other"), call("wire", to="acme"))
    question = project.question()
    assert (question.request_type, question.arguments) == ("approval", {"to": "acme"})
    assert project.effects("to") == [("acme",), ("other",)]
    project.answer("decline")
    assert project.text().startswith("The other bank did not answer")


def test_the_idempotency_argument_is_the_call_id_whatever_the_model_says(project):
    project.server["tools"] = {"invoice": {"idempotency_argument": "key"}}
    project.submit(call("invoice", to="acme", key="made up"))
    project.text()
    ((key, call_id),) = project.effects("key", "call_id")
    assert key == call_id


@pytest.mark.parametrize(
    ("policy", "hint"),
    [
        ({"transfers": {"approval": True}}, "Did you mean 'transfer'?"),
        ({"invoice": {"idempotency_argument": "keys"}}, "Did you mean 'key'?"),
    ],
)
def test_a_typo_in_a_policy_fails_the_job_before_any_call(project, policy, hint):
    project.server["tools"] = policy
    project.submit(PAY)
    assert hint in project.error()
    assert project.effects() == []


def test_a_server_can_be_a_command(project):
    env = {"JOURNAL": str(project.folder), "PYTHONPATH": str(ROOT)}
    project.settings["servers"]["bank"] = {
        "command": "python",
        "args": ["-m", "tests.support.bank"],
        "env": env,
    }
    project.submit(PAY)
    assert (project.text(), len(project.effects())) == ("sent 10 to acme", 1)


def test_a_command_that_does_not_exist_fails_the_job(project):
    project.settings["servers"]["bank"] = {"command": "no-such-program"}
    project.submit(PAY)
    assert "no-such-program" in project.error()
