import pytest

from holdover.errors import Conflict
from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import Outcome, Response, text_result
from holdover.ledger.execution import attempts, calls
from holdover.ledger.requests import controls
from holdover.records import UnknownCall
from tests.ledger.driver import ask, call, reconcile_ask, result


def stored(ledger):
    return ledger.read(recorded.get, "c1")


@pytest.fixture
def in_flight(ledger):
    """A call whose worker was lost: the stale lease, the call, and the next attempt's lease."""
    stale = ledger.start()
    sent = ledger.send(stale)
    ledger.lose()
    return stale, sent, ledger.claim(worker=ledger.new_worker()).lease


def test_the_next_attempt_finds_a_recorded_result(ledger):
    lease = ledger.start()
    ended = ledger.write(calls.end_round, lease, ledger.send(lease), result("paid"))
    ledger.lose()
    assert ended.result == text_result("paid")
    assert ledger.claim().calls == {"c1": ended}


def test_the_next_attempt_sees_an_intent_without_a_response_as_unknown(ledger):
    ledger.send(ledger.start())
    ledger.lose()
    found = ledger.claim().calls["c1"]
    assert (found.is_unknown, found.may_have_had_an_effect) == (True, True)


def test_another_worker_sends_the_next_round_with_the_stored_state(ledger):
    lease = ledger.start()
    asked = Response(Outcome.INPUT_REQUIRED, {"requestState": "sealed"})
    ledger.write(calls.end_round, lease, ledger.send(lease), asked)
    ledger.answer(ledger.park(lease)[0])
    claim = ledger.claim(worker=ledger.new_worker())
    found = claim.calls["c1"]
    assert (found.result, found.is_unknown, found.rounds[0].response) == (None, False, asked.body)
    ledger.write(calls.end_round, claim.lease, ledger.send(claim.lease, found), result("paid"))
    rounds = [(each.number, each.token, each.outcome) for each in stored(ledger).rounds]
    assert rounds == [(1, 1, "input_required"), (2, 2, "result")]


@pytest.mark.parametrize("outcome", [Outcome.NOT_RUN, Outcome.REFUSED, Outcome.STATE_REJECTED])
def test_a_call_that_certainly_did_not_run_had_no_effect(ledger, outcome):
    lease = ledger.start()
    ledger.write(calls.end_round, lease, ledger.send(lease), Response(outcome, {"message": "no"}))
    ledger.write(attempts.fail, lease, "no")
    assert not stored(ledger).may_have_had_an_effect
    assert ledger.operation().unknown_calls == []


@pytest.mark.parametrize("outcome", [None, Outcome.UNKNOWN, Outcome.REPORTED_UNKNOWN])
def test_an_operation_that_ends_lists_its_unknown_calls(ledger, outcome):
    lease = ledger.start()
    ledger.write(calls.end_round, lease, ledger.send(lease, call("c0")), result("paid"))
    sent = ledger.send(lease)
    if outcome:
        ledger.write(calls.end_round, lease, sent, Response(outcome))
    ledger.write(controls.cancel, "op", None)
    assert ledger.operation().unknown_calls == [UnknownCall("c1", "shop__charge", {"eur": 40})]


def test_a_result_is_recorded_after_a_cancel(ledger):
    lease = ledger.start()
    sent = ledger.send(lease)
    ledger.write(controls.cancel, "op", None)
    ledger.write(calls.end_round, lease, sent, result("paid"))
    assert stored(ledger).result == text_result("paid")
    assert (ledger.status(), ledger.operation().unknown_calls) == ("cancelled", [])


def test_a_late_result_closes_the_reconcile_question_and_resumes(ledger, in_flight):
    stale, sent, lease = in_flight
    (question,) = ledger.park(lease, reconcile_ask(sent))
    ledger.take_messages()
    ledger.write(calls.end_round, stale, sent, result("paid"))
    assert ledger.take_messages() == [("op", "resume")]
    with pytest.raises(Conflict):
        ledger.answer(question, "retry")
    assert ledger.claim().calls["c1"].result == text_result("paid")


def test_a_late_result_leaves_other_questions_open(ledger, in_flight):
    stale, sent, lease = in_flight
    _, other = ledger.park(lease, reconcile_ask(sent), ask())
    ledger.write(calls.end_round, stale, sent, result("paid"))
    assert (ledger.status(), ledger.operation().questions) == ("waiting_for_input", [other])


def test_a_late_timeout_leaves_the_reconcile_question_open(ledger, in_flight):
    stale, sent, lease = in_flight
    asked = ledger.park(lease, reconcile_ask(sent))
    ledger.write(calls.end_round, stale, sent, Response(Outcome.UNKNOWN))
    assert ledger.operation().questions == asked


def test_nobody_is_asked_about_a_result_that_arrived_before_parking(ledger, in_flight):
    stale, sent, lease = in_flight
    ledger.write(calls.end_round, stale, sent, result("paid"))
    assert ledger.park(lease, reconcile_ask(sent)) == []
    assert ledger.claim().calls["c1"].result == text_result("paid")


def test_a_late_result_stops_a_send_that_was_about_to_repeat_it(ledger, in_flight):
    stale, sent, lease = in_flight
    ledger.write(calls.end_round, stale, sent, result("paid"))
    current, may_send = ledger.write(calls.begin_round, lease, sent, {}, 120)
    assert (may_send, current.result, len(current.rounds)) == (False, text_result("paid"), 1)


def test_a_late_result_of_the_first_send_settles_the_doubt_about_the_second(ledger, in_flight):
    stale, sent, lease = in_flight
    again = ledger.send(lease, sent)
    ledger.write(calls.end_round, lease, again, Response(Outcome.UNKNOWN))
    ledger.park(lease, reconcile_ask(again))
    ledger.write(calls.end_round, stale, sent, result("paid"))
    assert ledger.status() == "queued"


def test_a_late_refused_connection_does_not_settle_the_second_send(ledger, in_flight):
    stale, sent, lease = in_flight
    asked = ledger.park(lease, reconcile_ask(ledger.send(lease, sent)))
    ledger.write(calls.end_round, stale, sent, Response(Outcome.NOT_RUN))
    assert ledger.operation().questions == asked


@pytest.mark.parametrize("late_comes_first", [True, False])
def test_of_two_results_the_first_recorded_stands(ledger, in_flight, late_comes_first):
    stale, sent, lease = in_flight
    senders = [(stale, sent), (lease, ledger.send(lease, sent))]
    first, second = senders if late_comes_first else reversed(senders)
    ledger.write(calls.end_round, *first, result("first"))
    returned = ledger.write(calls.end_round, *second, result("second"))
    assert returned.result == stored(ledger).result == text_result("first")


def test_a_late_result_does_not_overwrite_what_a_person_said(ledger, in_flight):
    stale, sent, lease = in_flight
    ledger.answer(ledger.park(lease, reconcile_ask(sent))[0], "done", {"result": "receipt 7"})
    ledger.write(calls.end_round, stale, sent, result("paid"))
    assert stored(ledger).result == text_result("receipt 7")
    assert stored(ledger).rounds[0].response == text_result("paid")


def test_a_late_result_does_not_overwrite_what_a_reconciler_found(ledger, in_flight):
    stale, sent, lease = in_flight
    ledger.write(calls.settle, lease, "c1", text_result("found"), "call_reconciled")
    ledger.write(calls.end_round, stale, sent, result("paid"))
    assert stored(ledger).result == text_result("found")


def test_a_reconciler_does_not_overwrite_a_late_result(ledger, in_flight):
    stale, sent, lease = in_flight
    ledger.write(calls.end_round, stale, sent, result("paid"))
    returned = ledger.write(calls.settle, lease, "c1", text_result("found"), "call_reconciled")
    assert returned.result == stored(ledger).result == text_result("paid")


def test_a_round_whose_outcome_is_known_keeps_it(ledger, in_flight):
    stale, sent, lease = in_flight
    ledger.write(calls.end_round, stale, sent, result("paid"))
    before = stored(ledger)
    for writer in (stale, lease):
        assert ledger.write(calls.end_round, writer, sent, Response(Outcome.UNKNOWN)) == before
    assert stored(ledger) == before
