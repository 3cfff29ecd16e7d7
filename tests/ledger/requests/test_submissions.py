from functools import partial

import pytest

from holdover.errors import Conflict, Forbidden
from holdover.ledger.execution import attempts
from holdover.ledger.requests import submissions
from holdover.ledger.sql import tables
from tests.ledger.driver import DONE, at_once, job


def test_a_job_is_queued_and_published(ledger):
    assert ledger.submit() == 1
    assert ledger.status() == "queued"
    assert ledger.kinds() == ["submitted"]
    assert ledger.take_messages() == [("op", "run")]


def test_the_message_is_published_after_the_commit(ledger):
    seen = []
    ledger.database._publish = lambda messages: seen.append(ledger.status())
    ledger.submit()
    assert seen == ["queued"]


def test_the_same_job_again_changes_nothing_whatever_the_order_of_its_keys(ledger):
    ledger.write(attempts.complete, ledger.start(input={"a": 1, "b": 2}), DONE)
    before, _ = ledger.everything(), ledger.take_messages()
    assert ledger.submit(input={"b": 2, "a": 1}) == 0
    assert ledger.everything() == before
    assert ledger.take_messages() == []


@pytest.mark.parametrize(
    "other", [{"input": {"n": 2}}, {"input": {"n": True}}, {"agent": "other"}, {"thread": "t"}]
)
def test_another_job_under_the_same_id_is_refused(ledger, other):
    ledger.submit()
    before = ledger.everything()
    with pytest.raises(Conflict, match="'op'"):
        ledger.submit(**other)
    assert ledger.everything() == before


@pytest.mark.parametrize("guess", [{"n": 1}, {"n": 2}])
def test_another_user_is_refused_alike_whether_or_not_the_input_matches(ledger, guess):
    ledger.submit(user="ann")
    with pytest.raises(Forbidden, match="another user"):
        ledger.submit(user="bob", input=guess)


def test_a_batch_with_one_refused_job_queues_none(ledger):
    jobs = [*(job(f"op{n}") for n in range(600)), job("op0", input={"n": 2})]
    with pytest.raises(Conflict):
        ledger.write(submissions.submit, jobs)
    assert ledger.rows(tables.operations) == []
    assert ledger.take_messages() == []


def test_a_job_listed_twice_in_a_batch_is_queued_once(ledger):
    assert ledger.write(submissions.submit, [job("a"), job("a"), job("b")]) == 2
    assert ledger.take_messages() == [("a", "run"), ("b", "run")]


def test_jobs_that_can_be_read_only_once_are_refused_as_a_retry_would_lose_them(ledger):
    with pytest.raises(TypeError):
        ledger.write(submissions.submit, iter([job()]))


def test_racing_producers_of_one_job_make_one_operation(ledger):
    assert sorted(at_once(*[ledger.submit] * 6)) == [0, 0, 0, 0, 0, 1]
    assert ledger.kinds() == ["submitted"]


def test_of_racing_producers_with_other_inputs_only_the_winner_is_accepted(ledger):
    outcomes = at_once(*(partial(ledger.submit, input={"n": n}) for n in range(6)))
    assert sum(isinstance(outcome, Conflict) for outcome in outcomes) == 5
    assert ledger.claim().input == {"n": outcomes.index(1)}


def test_of_racing_users_one_gets_the_thread(ledger):
    outcomes = at_once(*(partial(ledger.submit, user, user=user, thread="t") for user in "abcd"))
    assert sum(isinstance(outcome, Forbidden) for outcome in outcomes) == 3
    assert len(ledger.rows(tables.operations)) == 1
