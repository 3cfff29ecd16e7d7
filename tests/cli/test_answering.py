import pytest

from holdover.ledger.questions.asks import Ask
from tests.cli.fake_worker import approval, form, reconcile

SHOWING = [["questions"], ["status", "op"]]


def test_fields_are_read_by_the_schema(run, fake_worker):
    question_id = fake_worker.ask(form())
    ran = run("answer", question_id, "accept", "date=2027-01-03", "seats=2", "code=007", "--json")
    assert ran.json["status"] == "queued"
    assert fake_worker.complete() == [("accept", {"date": "2027-01-03", "seats": 2, "code": "007"})]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("accept", "date: is required"),
        ("accept date=tomorrow", "date: "),
        ("accept date=2027-01-03 seats=two", "seats: 'two' is not a whole number"),
        ("accept date=2027-01-03 seat=2", "Did you mean 'seats'?"),
        ("accept date=2027-01-03 date=2027-01-04", "date: is given twice"),
        ("approve", "accept, decline, cancel"),
        ("decline --user eve", "no question"),
    ],
)
def test_a_bad_answer_leaves_the_question_open(run, fake_worker, words, cause):
    question_id = fake_worker.ask(form(), user="ann")
    assert cause in run("answer", question_id, *words.split()).refusal
    assert [each["question_id"] for each in run("questions", "--json").json] == [question_id]


def test_the_same_answer_again_succeeds_and_another_is_refused(run, fake_worker):
    question_id = fake_worker.ask(approval())
    assert [run("answer", question_id, "accept", "cents=5").code for _ in range(2)] == [0, 0]
    assert "another answer" in run("answer", question_id, "decline").refusal
    assert fake_worker.complete() == [("accept", {"cents": 5})]


@pytest.mark.parametrize("words", SHOWING)
def test_an_approval_shows_every_argument_uncut(run, fake_worker, words):
    arguments = {"to": "x" * 5000, "body": "Dear Ann,\nExpires    never", "copies": [1, {"a": 2}]}
    question_id = fake_worker.ask(approval(arguments))
    shown = run(*words).out
    for part in ("shop__charge", "x" * 5000, "| Dear Ann,", '[1, {"a": 2}]', "Run shop__charge?"):
        assert part in shown
    assert f"holdover answer {question_id} accept" in shown
    assert shown.count("\nExpires") == 1


@pytest.mark.parametrize("words", SHOWING)
def test_a_form_shows_its_constraints_and_the_fields_that_it_needs(run, fake_worker, words):
    question_id = fake_worker.ask(form())
    shown = run(*words).out
    assert 'date (string; required; format "date"): The day of travel' in shown
    assert "seats (integer; optional; minimum 1; maximum 8)" in shown
    assert f"holdover answer {question_id} accept date=...\n" in shown


def test_a_url_question_shows_its_address(run, fake_worker):
    fake_worker.ask(Ask("url", "url", "Pay here", ["accept"], url="https://shop.example/pay?id=1"))
    assert "https://shop.example/pay?id=1" in run("questions").out


def test_a_reconcile_question_says_what_each_answer_does(run, fake_worker):
    fake_worker.ask(reconcile())
    shown = run("questions").out
    for part in ("done  # it had its effect", "retry  # it had no effect", "fail  # stop"):
        assert part in shown


def test_a_user_sees_only_the_questions_that_they_may_answer(run, fake_worker):
    fake_worker.ask(approval(approvers=["boss"]), user="ann")
    assert run("questions", "--user", "ann").out == "No question is open for ann.\n"
    assert "holdover answer --user boss q_" in run("questions", "--user", "boss").out
