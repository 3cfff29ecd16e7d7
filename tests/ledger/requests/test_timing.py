from datetime import UTC, datetime, timedelta

import pytest

from holdover import Conflict, InvalidInput
from holdover.ledger.execution import attempts, calls, sweeps
from holdover.ledger.requests import controls
from holdover.ledger.requests.submissions import Timing
from holdover.ledger.sql.transaction import LeaseLost
from holdover.moments import as_text
from holdover.producers.jobs.checks import checked_timing
from tests.ledger.driver import DONE, result

MINUTE = timedelta(minutes=1)


def sweep(ledger):
    ledger.write(sweeps.expire, ledger.read(sweeps.out_of_time))
    ledger.write(sweeps.publish_again, ledger.read(sweeps.unpublished, "run", 0))
    return [operation_id for operation_id, _ in ledger.take_messages()]


def test_a_job_does_not_start_before_its_time(ledger):
    ledger.submit(timing=Timing(MINUTE, None))
    assert (sweep(ledger), ledger.claim()) == ([], None)
    ledger.pass_time(61)
    assert sweep(ledger) == ["op"]
    assert ledger.claim()


def test_a_job_on_a_thread_waits_for_its_predecessor_and_for_its_time(ledger):
    lease = ledger.start("first", thread="t")
    ledger.submit("soon", thread="t", timing=Timing(MINUTE, None))
    ledger.submit("later", thread="t", timing=Timing(5 * MINUTE, None))
    ledger.pass_time(61)
    assert ledger.claim("soon") is None
    ledger.write(attempts.complete, lease, DONE)
    ledger.write(attempts.complete, ledger.claim("soon").lease, DONE)
    assert ledger.claim("later") is None
    ledger.pass_time(240)
    assert ledger.claim("later")


@pytest.mark.parametrize("status", ["queued", "running", "waiting_for_input"])
def test_an_unfinished_job_expires_at_its_deadline_and_a_retry_has_none(ledger, status):
    ledger.submit(timing=Timing(None, MINUTE))
    if status != "queued":
        lease = ledger.claim().lease
    if status == "waiting_for_input":
        ledger.park(lease)
    sweep(ledger)
    assert ledger.status() == status
    ledger.pass_time(61)
    sweep(ledger)
    expired = ledger.operation()
    assert (expired.status, expired.questions) == ("expired", [])
    assert "deadline" in expired.error.message
    ledger.write(controls.retry, "op", None)
    ledger.write(attempts.complete, ledger.claim().lease, DONE)


def test_past_the_deadline_nothing_is_claimed_or_sent_though_no_sweep_has_come(ledger):
    ledger.submit("queued", timing=Timing(None, MINUTE))
    lease = ledger.start(timing=Timing(None, MINUTE))
    sent = ledger.send(lease)
    ledger.pass_time(61)
    assert (ledger.claim("queued"), ledger.status("queued")) == (None, "expired")
    assert ledger.write(calls.end_round, lease, sent, result("paid")).result
    with pytest.raises(LeaseLost):
        ledger.send(lease)


def test_a_question_is_open_until_the_deadline_and_takes_no_answer_after_it(ledger):
    (question,) = ledger.park(ledger.start(timing=Timing(None, MINUTE)))
    assert question.expires_at == ledger.operation().deadline
    ledger.pass_time(61)
    with pytest.raises(Conflict, match="is expired"):
        ledger.answer(question)
    assert ledger.kinds().count("asked") == 1


def test_a_job_that_expired_behind_another_is_retried_behind_it(ledger):
    ledger.write(attempts.hand_back, ledger.start("first", thread="t"))
    ledger.submit("second", thread="t", timing=Timing(None, MINUTE))
    ledger.pass_time(61)
    sweep(ledger)
    ledger.write(controls.retry, "second", None)
    assert ledger.claim("second") is None
    ledger.write(attempts.complete, ledger.claim("first").lease, DONE)
    assert ledger.claim("second")


def test_a_job_that_finished_in_time_stays_as_it_is(ledger):
    ledger.write(attempts.complete, ledger.start(timing=Timing(None, MINUTE)), DONE)
    ledger.pass_time(61)
    assert (ledger.read(sweeps.out_of_time), ledger.claim()) == ([], None)
    assert ledger.status() == "completed"


def test_a_span_for_the_deadline_counts_from_the_start(client):
    operation = client.submit("clerk", "Hi", at="1h", deadline=MINUTE)
    assert operation.start_at - operation.created_at == 60 * MINUTE
    assert operation.deadline - operation.start_at == MINUTE


def test_a_deadline_that_has_passed_is_refused_only_for_a_new_job(client):
    past = datetime.now(UTC) - MINUTE
    with pytest.raises(InvalidInput, match="deadline passes before"):
        client.submit("clerk", "Hi", operation_id="op", deadline=past)
    first = client.submit("clerk", "Hi", operation_id="op", deadline="1h")
    assert client.submit("clerk", "Hi", operation_id="op", deadline=past) == first


def test_many_jobs_share_their_times(client):
    jobs = [{"operation_id": name, "agent": "clerk", "prompt": "Hi"} for name in "abcde"]
    client.submit_many(jobs, at="10m")
    assert {each.start_at - each.created_at for each in client.list()} == {10 * MINUTE}


@pytest.mark.parametrize(
    "text", ["150m", "2h30m", " 2 Hours 30 min ", "2.5h", as_text(150 * MINUTE)]
)
def test_a_span_is_read_as_people_write_it(text):
    assert checked_timing(text, None).start == 150 * MINUTE


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("10", "Cannot read"),
        ("5ms", "Cannot read"),
        ("3 months", "Cannot read"),
        ("01/02/2027", "Cannot read"),
        ("", "Cannot read"),
        ("2027-01-31 09:00", "no time zone"),
        ("999999999w", "ten years"),
        ("9999-01-01T00:00Z", "ten years"),
        (600, "must be a datetime"),
    ],
)
def test_a_time_that_could_be_misread_is_refused(given, cause):
    with pytest.raises(InvalidInput, match=cause):
        checked_timing(None, given)
