from functools import partial

import pytest
from sqlalchemy.exc import IntegrityError

from holdover.errors import Conflict, Forbidden, NotFound
from holdover.ledger import views
from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import text_result
from holdover.ledger.execution import attempts
from holdover.ledger.questions import answers
from holdover.ledger.requests import controls
from holdover.ledger.sql import tables
from tests.ledger.driver import TTL_SECONDS, ask, at_once, reconcile_ask


@pytest.fixture
def question(ledger):
    (question,) = ledger.park(ledger.start())
    ledger.take_messages()
    return question


@pytest.fixture
def doubt(ledger):
    lease = ledger.start()
    return ledger.park(lease, reconcile_ask(ledger.send(lease)))[0]


def test_a_parked_operation_holds_no_worker(ledger, question):
    assert (ledger.status(), ledger.operation().worker) == ("waiting_for_input", None)
    assert ledger.beat(ledger.worker) == set()
    assert question.checkpoint_id == "cp"
    assert (question.expires_at - question.asked_at).total_seconds() == TTL_SECONDS


def test_an_answer_is_recorded_and_reaches_the_next_attempt(ledger, question):
    ledger.answer(question, "accept", {"seats": 2}, "ann")
    assert ledger.take_messages() == [("op", "resume")]
    given = ledger.claim().answers["k"]
    assert (given.ask, given.action, given.content) == (ask(), "accept", {"seats": 2})
    assert [(row.user, row.action) for row in ledger.rows(tables.answers)] == [("ann", "accept")]


def test_an_operation_resumes_once_every_question_is_answered(ledger):
    first, second = ledger.park(ledger.start(), ask("a"), ask("b"))
    ledger.answer(second, "decline")
    assert (ledger.status(), ledger.operation().questions) == ("waiting_for_input", [first])
    ledger.answer(first, "accept")
    actions = {key: given.action for key, given in ledger.claim().answers.items()}
    assert actions == {"a": "accept", "b": "decline"}


def test_racing_answers_to_several_questions_resume_once(ledger):
    asked = ledger.park(ledger.start(), *map(ask, "abcd"))
    at_once(*(partial(ledger.answer, question) for question in asked))
    assert (ledger.status(), ledger.kinds().count("resumed")) == ("queued", 1)


def test_of_racing_answers_to_one_question_only_the_stored_one_succeeds(ledger, question):
    outcomes = at_once(*(partial(ledger.answer, question, "accept", {"n": n}) for n in range(6)))
    assert sum(isinstance(outcome, Conflict) for outcome in outcomes) == 5
    assert ledger.claim().answers["k"].content == {"n": outcomes.index(None)}


@pytest.mark.parametrize(
    ("request_type", "approvers", "allowed"),
    [
        ("form", [], {"ann"}),
        ("approval", [], {"ann"}),
        ("approval", ["fin"], {"fin"}),
        ("approval", ["fin", "ann"], {"fin"}),
        ("reconcile", [], set()),
        ("reconcile", ["fin", "ann"], {"fin"}),
    ],
)
def test_a_question_is_listed_for_exactly_those_who_may_answer_it(
    ledger, request_type, approvers, allowed
):
    (question,) = ledger.park(ledger.start(user="ann"), ask("k", request_type, approvers=approvers))
    for user in ("ann", "bob", "fin", None):
        listed = ledger.read(views.open_questions, limit=10, user=user)
        if user is None or user in allowed:
            assert listed == [ledger.read(answers.question_for, question.question_id, user)]
        else:
            assert listed == []
            with pytest.raises(Forbidden if user == "ann" else NotFound):
                ledger.answer(question, user=user)


def test_a_job_without_a_user_is_answered_by_operators_and_approvers_only(ledger):
    form, approval = ledger.park(
        ledger.start(user=None), ask("a"), ask("b", "approval", approvers=["fin"])
    )
    assert ledger.read(views.open_questions, limit=10, user="fin") == [approval]
    with pytest.raises(NotFound):
        ledger.answer(form, user="fin")


def test_an_unknown_question_is_not_found(ledger):
    with pytest.raises(NotFound, match="holdover questions"):
        ledger.read(answers.question_for, "q_none", None)


def test_the_same_answer_again_succeeds_and_does_not_answer_the_next_question(ledger, question):
    ledger.answer(question, "accept", {"a": 1, "b": 2})
    ledger.park(ledger.claim().lease, ask("next"))
    before, _ = ledger.everything(), ledger.take_messages()
    ledger.answer(question, "accept", {"b": 2, "a": 1})
    assert ledger.everything() == before
    assert ledger.take_messages() == []


@pytest.mark.parametrize(("action", "content"), [("decline", {}), ("accept", {"n": True})])
def test_another_answer_is_refused(ledger, question, action, content):
    ledger.answer(question, "accept", {"n": 1})
    with pytest.raises(Conflict, match="another answer"):
        ledger.answer(question, action, content)
    assert ledger.claim().answers["k"].content == {"n": 1}


def test_a_cancelled_question_takes_no_answer(ledger, question):
    ledger.write(controls.cancel, "op", None)
    with pytest.raises(Conflict, match="cancelled"):
        ledger.answer(question)
    assert ledger.read(views.open_questions, limit=10) == []


def test_an_answer_after_the_deadline_is_refused_though_no_sweeper_has_run(ledger, question):
    ledger.pass_time(TTL_SECONDS + 1)
    with pytest.raises(Conflict, match="expired") as refusal:
        ledger.answer(question)
    (anew,) = ledger.operation().questions
    assert anew.question_id != question.question_id
    assert f"holdover answer {anew.question_id}" in str(refusal.value)
    ledger.answer(anew)
    assert ledger.status() == "queued"


def test_a_question_is_asked_three_times_and_then_the_operation_expires(ledger, question):
    asked = []
    while ledger.status() == "waiting_for_input" and len(asked) < 5:
        asked += ledger.operation().questions
        ledger.let_questions_expire()
    assert len({each.question_id for each in asked}) == 3
    assert {(each.message, each.checkpoint_id) for each in asked} == {(question.message, "cp")}
    assert (ledger.status(), ledger.take_messages()) == ("expired", [])
    for each in asked:
        with pytest.raises(Conflict, match="expired"):
            ledger.answer(each)


def test_a_retry_after_expiry_keeps_the_given_answers_and_invents_none(ledger):
    answered, _ = ledger.park(ledger.start(), ask("a"), ask("b"))
    ledger.answer(answered)
    for _ in range(3):
        ledger.let_questions_expire()
    ledger.write(controls.retry, "op", None)
    claim = ledger.claim()
    assert list(claim.answers) == ["a"]
    ledger.park(claim.lease, ask("b"))
    ledger.let_questions_expire()
    assert ledger.status() == "waiting_for_input"


def test_a_reconcile_question_never_expires(ledger, doubt):
    for _ in range(4):
        ledger.let_questions_expire()
    assert (doubt.expires_at, ledger.operation().questions) == (None, [doubt])


@pytest.mark.parametrize(("given", "shown"), [("paid", "paid"), ({"id": 7}, '{"id": 7}')])
def test_done_becomes_the_result_of_the_call(ledger, doubt, given, shown):
    ledger.answer(doubt, "done", {"result": given})
    assert ledger.claim().calls["c1"].result["content"] == text_result(shown)["content"]


def test_retry_permits_one_send_and_a_second_doubt_is_asked_about(ledger, doubt):
    ledger.answer(doubt, "retry")
    claim = ledger.claim()
    second = reconcile_ask(ledger.send(claim.lease, claim.calls["c1"]))
    assert second.key not in claim.answers
    assert len(ledger.park(claim.lease, second)) == 1


def test_a_retry_after_fail_asks_again_instead_of_failing_again(ledger, doubt):
    ledger.answer(doubt, "fail")
    ledger.write(attempts.fail, ledger.claim().lease, "A person said so.")
    ledger.write(controls.retry, "op", None)
    claim = ledger.claim()
    assert claim.answers == {}
    (anew,) = ledger.park(claim.lease, reconcile_ask(ledger.read(recorded.get, "c1")))
    ledger.answer(anew, "retry")
    assert [given.action for given in ledger.claim().answers.values()] == ["retry"]
    assert len(ledger.rows(tables.answers)) == 2


def test_the_database_refuses_one_question_open_twice(ledger):
    with pytest.raises(IntegrityError):
        ledger.park(ledger.start(), ask("k"), ask("k"))
    assert ledger.rows(tables.questions) == []
