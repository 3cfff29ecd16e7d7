"""What follows from what is known about a call, row by row, with no server."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from holdover.config import ToolConfig
from holdover.ledger.calls.records import (
    CallRecord,
    Outcome,
    Place,
    Response,
    Round,
    Safety,
    text_result,
)
from holdover.ledger.questions.asks import Answer
from holdover.tasks.calls import steps
from holdover.tasks.calls.content import to_text
from holdover.tasks.calls.steps import Continue, Finish, Reconcile, Repeat, Start
from holdover.tasks.calls.target import Target
from holdover.tasks.endings.kinds import BackOff, Fail, Park

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)
THIS_ATTEMPT = 9
FORM = {"message": "How many?", "requestedSchema": {"type": "object"}}


def tool(*, read_only_hint=False, idempotent_hint=False, **policy):
    return Target("shop__pay", "shop", "pay", ToolConfig(**policy), read_only_hint, idempotent_hint)


def sent(outcome=None, response=None, *, request=None, token=1):
    return Round(0, token, NOON, NOON + timedelta(minutes=2), request or {}, outcome, response)


def asked(**response):
    return sent(
        Outcome.INPUT_REQUIRED, {"asked": "", "requests": {"n": FORM}, "state": "s"} | response
    )


def call(target, *rounds, result=None):
    numbered = tuple(replace(each, number=n) for n, each in enumerate(rounds, 1))
    place = Place("pay:1", None, "checkpoint")
    return CallRecord("c_1", place, target.name, {"eur": 40}, target.safety, result, numbered)


def step(record, target, **facts):
    known = {"answers": {}, "now": NOON, "token": THIS_ATTEMPT, "resumed_token": 0}
    known |= {"approvals_last_for": timedelta(days=3)} | facts
    return steps.next_step(record, steps.Facts(target, **known))


def answering(park, action, **content):
    assert isinstance(park, Park)
    return {ask.key: Answer(ask, action, content, NOON) for ask in park.asks}


def test_a_recorded_result_is_given_as_it_is():
    target, result = tool(approval=True), text_result("paid")
    assert step(call(target, sent(Outcome.RESULT), result=result), target) == Finish(result)


@pytest.mark.parametrize("rounds", [[], [sent(Outcome.NOT_RUN)]])
def test_a_call_that_has_not_reached_its_server_is_started(rounds):
    assert step(call(tool(), *rounds), tool()) == Start({"eur": 40})


def test_an_approval_goes_to_the_approvers_and_may_edit_the_arguments():
    target = tool(approval=True, approvers=["finance"])
    park = step(call(target), target)
    assert [(ask.request_type, ask.approvers) for ask in park.asks] == [("approval", ["finance"])]
    edited = answering(park, "accept", eur=30)
    assert step(call(target), target, answers=edited) == Start({"eur": 30})


def test_a_decline_holds_after_the_config_has_stopped_asking():
    guarded = tool(approval=True)
    declined = answering(step(call(guarded), guarded), "decline", reason="too much")
    result = step(call(tool()), tool(), answers=declined).result
    assert result["isError"]
    assert "too much" in to_text(result)


@pytest.mark.parametrize(
    ("target", "follows"),
    [
        (tool(), Park),
        (tool(repeatable=True), Park),
        (tool(idempotency_argument="key"), Park),
        (tool(read_only_hint=True), Start),
        (tool(idempotent_hint=True), Start),
        (tool(idempotent_hint=True, repeatable=False), Park),
    ],
)
def test_the_twin_of_a_failed_call_needs_approval_unless_hints_say_it_is_harmless(target, follows):
    assert type(step(call(target), target, has_doubtful_twin=True)) is follows


@pytest.mark.parametrize("outcome", [None, Outcome.UNKNOWN])
@pytest.mark.parametrize(
    ("then", "now", "follows"),
    [
        (tool(), tool(), Reconcile),
        (tool(read_only_hint=True), tool(read_only_hint=True), Repeat),
        (tool(idempotent_hint=True), tool(repeatable=True), Repeat),
        (tool(idempotency_argument="key"), tool(idempotency_argument="key"), Repeat),
        (tool(idempotency_argument="key"), tool(idempotency_argument="other"), Reconcile),
        (tool(), tool(repeatable=True), Reconcile),
        (tool(repeatable=True), tool(), Reconcile),
        (tool(read_only_hint=True), tool(read_only_hint=True, repeatable=False), Reconcile),
    ],
)
def test_an_unknown_outcome_is_repeated_only_if_that_was_and_is_safe(outcome, then, now, follows):
    assert type(step(call(then, sent(outcome)), now)) is follows


def test_an_idempotency_key_is_trusted_for_a_day():
    target = tool(idempotency_argument="key")
    record = call(target, sent())
    assert type(step(record, target, now=NOON + timedelta(hours=23))) is Repeat
    assert type(step(record, target, now=NOON + timedelta(hours=24))) is Reconcile


def test_a_server_that_cannot_tell_is_not_asked_again():
    target = tool(repeatable=True)
    assert type(step(call(target, sent(Outcome.REPORTED_UNKNOWN)), target)) is Reconcile


def test_a_repeat_waits_for_the_next_attempt():
    target = tool(repeatable=True)
    just_now = sent(Outcome.UNKNOWN, {"message": "Reset."}, token=THIS_ATTEMPT)
    assert step(call(target, just_now), target) == BackOff("shop__pay: Reset.")


def test_a_persons_retry_permits_one_send_and_their_fail_none():
    target = tool()
    record = call(target, sent())
    park = Park([steps.asks.reconcile(record, target, record.rounds[0])])
    assert type(step(record, target, answers=answering(park, "fail"))) is Fail
    retry = answering(park, "retry")
    assert step(record, target, answers=retry) == Continue({"permit": "1"})
    twice = call(target, sent(), sent(request={"permit": "1"}))
    assert step(twice, target, answers=retry) == Reconcile(twice.rounds[1])


def test_a_question_parks_and_its_answer_is_sent_with_the_state():
    record = call(tool(), asked())
    answers = answering(step(record, tool()), "accept", seats=2)
    request = step(record, tool(), answers=answers).request
    assert request["state"] == "s"
    assert request["responses"] == {"n": {"action": "accept", "content": {"seats": 2}}}


def test_an_answer_does_not_reach_another_question():
    answers = answering(step(call(tool(), asked()), tool()), "accept")
    changed = asked(requests={"n": FORM | {"message": "How many, at twice the price?"}})
    assert type(step(call(tool(), changed), tool(), answers=answers)) is Park


def test_a_call_that_the_server_forgot_starts_again_three_times_since_the_last_answer():
    forgotten = sent(Outcome.STATE_REJECTED, request={"state": "s"})
    assert step(call(tool(), *[asked(), forgotten] * 2), tool()) == Continue()
    thrice = call(tool(), *[asked(), forgotten] * 3)
    assert type(step(thrice, tool())) is Fail
    assert step(thrice, tool(), resumed_token=1) == Continue()


def test_a_tool_that_must_not_repeat_starts_again_only_with_approval():
    target = tool(repeatable=False)
    record = call(target, asked(), sent(Outcome.STATE_REJECTED, request={"state": "s"}))
    park = step(record, target)
    assert step(record, target, answers=answering(park, "accept")) == Continue()
    assert step(record, target, answers=answering(park, "decline")).result["isError"]


def test_rounds_that_ask_nothing_come_to_an_end():
    idle = asked(requests={})
    assert step(call(tool(), idle), tool()).pause_seconds > 0
    assert type(step(call(tool(), *[idle] * steps.MOST_ROUNDS), tool())) is Fail


def test_a_refused_repeat_says_nothing_of_the_first_request():
    refused = Response(Outcome.REFUSED, text_result("No.", is_error=True))
    record = call(tool(repeatable=True), sent())
    assert steps.of_repeat(record, refused).outcome is Outcome.REPORTED_UNKNOWN
    assert steps.of_repeat(replace(record, safety=Safety(read_only=True)), refused) == refused
