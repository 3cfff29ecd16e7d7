import pytest

from holdover.ledger import overview
from holdover.ledger.execution import attempts
from holdover.records import Usage
from tests.ledger.driver import DONE


def test_the_last_day_has_what_ended_in_it_with_its_waits_and_tokens(ledger):
    ledger.write(attempts.complete, ledger.start("old"), DONE)
    ledger.pass_time(2 * 86400)
    for name, seconds in (("a", 10), ("b", 30)):
        ledger.submit(name)
        ledger.pass_time(seconds)
        (question,) = ledger.park(ledger.claim(name).lease)
        ledger.pass_time(10 * seconds)
        ledger.answer(question)
    lease = ledger.claim("a").lease
    ledger.write(attempts.record_model_call, lease, Usage(1, 700, 40))
    ledger.write(attempts.fail, lease, "It broke.")
    ledger.pass_time(3 * 3600)

    day = ledger.read(overview.last_day)
    (ended,) = day.ended
    assert (ended.agent, ended.status, ended.count) == ("clerk", "failed", 1)
    assert (ended.hour, ended.input_tokens, ended.output_tokens) == (20, 700, 40)
    waits = day.waits_for_a_worker["clerk"], day.waits_for_an_answer["clerk"]
    seconds = [figure for each in waits for figure in vars(each).values()]
    assert seconds == pytest.approx([20, 30, 200, 300], abs=5)
    assert day.unfinished == {"queued": 1}
