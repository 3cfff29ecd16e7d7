"""Calls in which the server asks something."""

import pytest

from tests.support.project import call

LOAN = call("loan", to="acme")
START = "2027-03-01"
FORGOTTEN = {
    "status": 400,
    "error": {"code": -32602, "message": "?", "data": {"reason": "invalid_request_state"}},
}


def test_the_call_goes_on_from_its_question_on_another_worker(project, either_stack):
    project.submit(LOAN)
    question = project.question()
    assert (question.request_type, question.message) == ("form", "Lend to acme at 3 %?")
    assert question.checkpoint_id
    project.stop_host()
    project.journal.choose("rate", 30)
    project.answer(start=START, months=6)
    assert project.text() == f"lent to acme from {START}"
    assert project.effects("rate", "months") == [(3, 6)]
    assert len(project.journal.read("draft")) == 1


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_a_refusal_is_an_answer_for_the_tool(project, action):
    project.submit(LOAN)
    project.question()
    project.answer(action)
    assert (project.text(), project.effects()) == (f"no loan: {action}", [])


def test_an_answer_does_not_answer_the_same_question_asked_next(project):
    project.submit(call("joint_account"))
    for name in ("first", "second"):
        assert project.question().message == "Name a holder"
        project.answer(name=name)
    assert project.text() == "first and second"


def test_parallel_calls_ask_together_and_their_sibling_finishes_first(project):
    project.submit([call("loan", to="a"), call("transfer", to="b"), call("loan", to="c")])
    questions = project.run().questions
    assert project.effects("to") == [("b",)]
    for question in reversed(questions):
        start = {"a": "2027-01-01", "c": "2027-03-03"}[question.arguments["to"]]
        project.client.answer(question.question_id, "accept", {"start": start})
    assert project.text() == "lent to a from 2027-01-01; sent 10 to b; lent to c from 2027-03-03"
    assert len(project.effects()) == 3


def test_a_restarted_server_gets_the_same_answers_to_the_same_questions(project, own_bank):
    project.submit(call("joint_account"))
    project.question()
    project.answer(name="first")
    project.question()
    own_bank.restart()
    project.answer(name="second")
    assert project.text() == "first and second"
    assert (len(project.journal.read("draft")), len(project.effects())) == (2, 1)


def test_a_question_that_has_changed_goes_back_to_the_person(project):
    project.submit(LOAN)
    project.question()
    project.journal.choose("fault", FORGOTTEN | {"times": 1})
    project.journal.choose("rate", 30)
    project.answer(start=START)
    assert (project.question().message, project.effects()) == ("Lend to acme at 30 %?", [])


def test_a_call_that_may_not_be_repeated_is_started_again_only_on_request(project):
    project.server["repeatable"] = False
    project.submit(LOAN)
    project.question()
    project.journal.choose("fault", FORGOTTEN | {"times": 1})
    project.answer(start=START)
    assert project.question().request_type == "approval"
    assert len(project.journal.read("draft")) == 1
    project.answer()
    assert project.text() == f"lent to acme from {START}"


def test_a_server_that_forgets_every_time_fails_the_job_after_three_restarts(project):
    project.submit(LOAN)
    project.question()
    project.journal.choose("fault", FORGOTTEN)
    project.answer(start=START)
    assert "bank__loan was started again 3 times" in project.error()
    assert len(project.journal.read("fault")) == 1 + 3
    project.journal.choose("fault", None)
    project.client.retry("job")
    assert project.text() == f"lent to acme from {START}"


def test_declining_to_start_again_also_guards_the_models_next_identical_call(project):
    project.server["repeatable"] = False
    project.submit(LOAN, LOAN)
    project.question()
    project.journal.choose("fault", FORGOTTEN | {"times": 1})
    project.answer(start=START)
    project.question()
    project.answer("decline")
    assert project.question().request_type == "approval"
    assert len(project.journal.read("draft")) == 1


def test_a_cancelled_job_does_not_reply_to_an_older_servers_question(project):
    project.server["mode"] = "legacy"
    project.submit(call("card"))
    project.question()
    project.journal.close("before-question")
    project.answer(value="Ann")
    attempt = project.host.begin("job", "task")
    project.journal.wait_for("before-question", times=2)
    project.client.cancel("job")
    project.journal.open("before-question")
    attempt.result()
    assert project.effects() == []
    assert project.client.status("job").unknown_calls == []
