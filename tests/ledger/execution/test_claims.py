from functools import partial

import pytest

from holdover.errors import NotFound
from holdover.ledger.execution import attempts
from holdover.ledger.requests import controls
from holdover.ledger.sql import tables
from holdover.records import Usage
from tests.ledger.driver import DONE, at_once


def test_a_claim_gives_the_job_and_names_the_worker(ledger):
    ledger.submit(input={"n": 7}, user="ann")
    claim = ledger.claim(worker=ledger.new_worker("alpha"))
    assert (claim.lease.token, claim.agent, claim.user) == (1, "clerk", "ann")
    assert claim.input == {"n": 7}
    assert (ledger.status(), ledger.operation().worker) == ("running", "alpha")


def test_of_workers_that_get_the_same_message_one_claims(ledger):
    ledger.submit()
    claims = at_once(*[partial(ledger.claim, "op", ledger.new_worker()) for _ in range(6)])
    assert sum(claim is not None for claim in claims) == 1
    assert len(ledger.rows(tables.attempts)) == 1


@pytest.mark.parametrize(
    "leave",
    [
        pytest.param(lambda ledger, lease: None, id="running"),
        pytest.param(lambda ledger, lease: ledger.park(lease), id="parked"),
        pytest.param(lambda ledger, lease: ledger.write(attempts.complete, lease, DONE), id="done"),
        pytest.param(lambda ledger, lease: ledger.write(attempts.fail, lease, "no"), id="failed"),
        pytest.param(lambda ledger, _: ledger.write(controls.cancel, "op", None), id="cancelled"),
    ],
)
def test_a_repeated_message_changes_nothing(ledger, leave):
    leave(ledger, ledger.start())
    before = ledger.everything()
    assert ledger.claim() is None
    assert ledger.everything() == before


def test_a_worker_claims_only_for_its_own_agents(ledger):
    ledger.submit()
    assert ledger.claim(worker=ledger.new_worker(agents=["other"])) is None
    assert ledger.claim().lease.token == 1


def test_a_message_for_no_operation_is_not_found(ledger):
    with pytest.raises(NotFound, match="'ghost'"):
        ledger.claim("ghost")


def test_every_claim_is_an_attempt_with_a_greater_token(ledger):
    ledger.write(attempts.hand_back, ledger.start())
    ledger.write(attempts.complete, ledger.claim().lease, DONE)
    assert [row.token for row in ledger.rows(tables.attempts)] == [1, 2]
    assert ledger.take_messages() == [("op", "run"), ("op", "resume")]


def test_model_calls_are_counted_across_attempts(ledger):
    lease = ledger.start()
    ledger.write(attempts.record_model_call, lease, Usage(1, 10, 2))
    ledger.write(attempts.hand_back, lease)
    claim = ledger.claim()
    ledger.write(attempts.record_model_call, claim.lease, Usage(1, 5, 1))
    assert claim.model_calls == 1
    assert ledger.operation().usage == Usage(2, 15, 3)


def test_jobs_without_a_thread_share_no_checkpoints(ledger):
    ledger.submit("a")
    ledger.submit("b")
    ledger.submit("c", thread="a")
    assert len({ledger.claim(name).thread_id for name in "abc"}) == 3
