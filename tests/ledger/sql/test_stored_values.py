import pytest

from holdover.ledger.calls.records import Outcome, Response
from holdover.ledger.execution import attempts, calls
from holdover.records import Result
from tests.ledger.driver import ask, call

TEXT = "nul \x00, lone \ud800, \U0001f600, \\u0000, 100%s :name"
AWKWARD = {TEXT: [TEXT, 2**200, -(2**64), 1e308, float("inf"), None, False, {}, ""]}


def test_values_that_postgresqls_json_refuses_come_back_as_they_went_in(ledger):
    lease = ledger.start(input=AWKWARD)
    sent = ledger.send(lease, call(arguments=AWKWARD))
    ledger.write(calls.end_round, lease, sent, Response(Outcome.RESULT, AWKWARD))
    (question,) = ledger.park(lease, ask(message=TEXT, arguments=AWKWARD))
    ledger.answer(question, "accept", AWKWARD)
    claim = ledger.claim()
    ledger.write(attempts.complete, claim.lease, Result(TEXT, AWKWARD))

    assert (question.message, question.arguments) == (TEXT, AWKWARD)
    assert claim.input == claim.answers["k"].content == AWKWARD
    assert claim.calls["c1"].arguments == claim.calls["c1"].result == AWKWARD
    assert ledger.operation().result == Result(TEXT, AWKWARD)


def test_an_error_message_may_hold_any_text(ledger):
    ledger.write(attempts.fail, ledger.start(), TEXT)
    assert ledger.operation().error.message == ledger.history()[-1].data["message"] == TEXT


@pytest.mark.parametrize("name", ["\U0001f600" * 255, "a'; --%_\\ :x ?"], ids=["long", "symbols"])
def test_any_printable_name_is_stored_as_it_is(ledger, name):
    ledger.submit(name, user=name, thread=name)
    claim = ledger.claim(name)
    assert (claim.lease.operation_id, claim.user, claim.thread) == (name, name, name)


def test_ids_that_differ_in_case_or_spaces_are_different_operations(ledger):
    assert [ledger.submit(name) for name in ("op", "OP", "op ")] == [1, 1, 1]
