import math

import pytest

from holdover.ledger.execution import attempts, calls
from holdover.ledger.requests import controls
from tests.ledger.driver import result


def back_off(ledger, lease, at_least_seconds=0, retry_for_seconds=900):
    return ledger.write(attempts.back_off, lease, "HTTP 503.", at_least_seconds, retry_for_seconds)


def test_a_passing_error_queues_the_job_for_later_without_a_message(ledger):
    lease = ledger.start()
    ledger.take_messages()
    assert back_off(ledger, lease, at_least_seconds=120)
    assert (ledger.status(), ledger.take_messages()) == ("queued", [])
    ledger.pass_time(60)
    assert ledger.claim() is None
    ledger.pass_time(61)
    assert ledger.claim() is not None


def test_pauses_grow_with_jitter_from_one_second_to_thirty(ledger):
    ledger.submit()
    for _ in range(14):
        back_off(ledger, ledger.claim().lease)
        ledger.pass_time(31)
    pauses = [event.data["seconds"] for event in ledger.history() if event.kind == "backed_off"]
    assert 1 <= pauses[0] <= 2
    assert all(15 <= pause <= 30 for pause in pauses[6:])
    assert len(set(pauses[6:])) > 1


@pytest.mark.parametrize("retry_after", [float("inf"), float("nan"), 1e300, -5])
def test_an_absurd_retry_after_still_lets_the_job_go_on(ledger, retry_after):
    assert back_off(ledger, ledger.start(), retry_after)
    ledger.pass_time(86401)
    assert ledger.claim() is not None


def test_errors_that_last_too_long_fail_the_job_and_a_retry_starts_the_count_anew(ledger):
    assert back_off(ledger, ledger.start())
    ledger.pass_time(500)
    assert back_off(ledger, ledger.claim().lease)
    ledger.pass_time(500)
    assert not back_off(ledger, ledger.claim().lease)
    assert ledger.status() == "failed"
    assert "HTTP 503" in ledger.operation().error.message
    ledger.write(controls.retry, "op", None)
    assert back_off(ledger, ledger.claim().lease)


def test_progress_starts_the_count_anew(ledger):
    back_off(ledger, ledger.start())
    ledger.pass_time(1000)
    lease = ledger.claim().lease
    ledger.write(calls.end_round, lease, ledger.send(lease), result("paid"))
    assert back_off(ledger, lease)


def test_waiting_for_a_turn_does_not_use_up_the_time_for_passing_errors(ledger):
    ledger.write(attempts.back_off, ledger.start(), "No session is free.", 0, math.inf)
    ledger.pass_time(100)
    assert ledger.write(attempts.back_off, ledger.claim().lease, "Busy.", 0, 50)
