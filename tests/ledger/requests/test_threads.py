import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from holdover.errors import Conflict, Forbidden
from holdover.ledger import lifecycle
from holdover.ledger.execution import attempts, sweeps
from holdover.ledger.requests import controls, submissions
from holdover.ledger.sql import tables
from tests.ledger.driver import DONE, at_once, job


def line_up(ledger):
    """Queue a, b and c on one thread, and start a."""
    ledger.write(submissions.submit, [job(name, thread="t") for name in "abc"])
    assert ledger.take_messages() == [("a", "run")]
    return ledger.claim("a").lease


def test_a_threads_operations_run_in_order_and_share_its_state(ledger):
    for name in "cab":
        ledger.submit(name, thread="t")
    for name in "cab":
        assert ledger.take_messages() == [(name, "run")]
        assert [ledger.claim(other) for other in "cab" if other != name] == [None, None]
        claim = ledger.claim(name)
        assert claim.thread_id == "t"
        ledger.write(attempts.complete, claim.lease, DONE)


def test_a_thread_belongs_to_its_first_user_and_agent(ledger):
    ledger.submit("a", thread="t")
    with pytest.raises(Forbidden, match="another user"):
        ledger.submit("b", thread="t", user="bob")
    with pytest.raises(Conflict, match="clerk"):
        ledger.submit("b", thread="t", agent="other")


@pytest.mark.parametrize(
    "pause",
    [
        pytest.param(lambda ledger, lease: ledger.park(lease), id="parked"),
        pytest.param(lambda ledger, lease: ledger.lose(), id="worker lost"),
    ],
)
def test_a_paused_operation_holds_its_thread(ledger, pause):
    pause(ledger, line_up(ledger))
    ledger.pass_time(60)
    assert ledger.read(sweeps.unpublished, "run", 0) == []
    assert ledger.claim("b") is None


@pytest.mark.parametrize("end", ["failed", "cancelled", "expired"])
def test_any_end_lets_the_successor_go(ledger, end):
    lease = line_up(ledger)
    if end == "failed":
        ledger.write(attempts.fail, lease, "no")
    elif end == "cancelled":
        ledger.write(controls.cancel, "a", None)
    else:
        ledger.park(lease)
        for _ in range(3):
            ledger.let_questions_expire()
    assert ledger.take_messages() == [("b", "run")]
    assert ledger.claim("b") is not None


def test_cancelling_in_the_middle_lets_nobody_overtake(ledger):
    lease = line_up(ledger)
    ledger.write(controls.cancel, "b", None)
    assert ledger.claim("c") is None
    ledger.write(attempts.complete, lease, DONE)
    assert ledger.take_messages() == [("c", "run")]


def test_a_retry_goes_before_a_successor_that_has_not_started(ledger):
    ledger.write(attempts.fail, line_up(ledger), "no")
    ledger.write(controls.cancel, "b", None)
    ledger.write(controls.retry, "a", None)
    assert ledger.claim("c") is None
    ledger.write(attempts.complete, ledger.claim("a").lease, DONE)
    assert ledger.claim("c") is not None


def test_a_retry_is_refused_once_a_successor_has_started(ledger):
    ledger.write(attempts.fail, line_up(ledger), "no")
    ledger.write(attempts.hand_back, ledger.claim("b").lease)
    with pytest.raises(Conflict, match="'b'"):
        ledger.write(controls.retry, "a", None)
    assert ledger.claim("b") is not None


def test_of_a_retry_and_the_successors_claim_one_wins(ledger):
    ledger.write(attempts.fail, line_up(ledger), "no")
    retried, claim = at_once(
        partial(ledger.write, controls.retry, "a", None), partial(ledger.claim, "b")
    )
    assert isinstance(retried, Conflict) == (claim is not None)


def test_of_racing_submits_to_a_thread_one_is_due(ledger):
    at_once(*(partial(ledger.submit, name, thread="t") for name in "abcdef"))
    first = ledger.rows(tables.operations)[0].operation_id
    assert ledger.take_messages() == [(first, "run")]


def test_a_job_submitted_while_its_predecessor_ends_is_not_stranded(postgres_ledger):
    ledger, lease = postgres_ledger, postgres_ledger.start("a", thread="t")
    with ledger.open_transaction() as tx:
        submissions.submit(tx, [job("b", thread="t")])
        ledger.write(attempts.complete, lease, DONE)
        ledger.write(sweeps.hand_over, ledger.read(sweeps.handovers))
    ledger.write(sweeps.hand_over, ledger.read(sweeps.handovers))
    assert (ledger.claim("b") is not None, ledger.read(sweeps.handovers)) == (True, [])


def test_cancelling_a_successor_does_not_wait_for_the_running_operation(postgres_ledger):
    ledger, lease = postgres_ledger, line_up(postgres_ledger)

    def cancel_without_waiting(tx):
        tx.execute(text("SET LOCAL lock_timeout = 1"))
        controls.cancel(tx, "c", None)

    with ledger.open_transaction() as tx:
        tx.fence(lease)
        ledger.write(cancel_without_waiting)
    assert ledger.status("c") == "cancelled"


def test_an_end_and_a_cancel_that_deadlock_both_go_through(postgres_ledger):
    ledger, lease = postgres_ledger, line_up(postgres_ledger)
    holds_thread = threading.Event()

    def complete(tx):
        lifecycle.lock_thread(tx, "t")
        if not holds_thread.is_set():
            holds_thread.set()
            ledger.until_blocked()
        attempts.complete(tx, lease, DONE)

    with ThreadPoolExecutor() as pool, ledger.open_transaction() as tx:
        tx.execute(text("SET LOCAL deadlock_timeout = '1min'"))  # Makes the other one the victim.
        tx.operation("b")
        completing = pool.submit(ledger.write, complete)
        holds_thread.wait()
        lifecycle.lock_thread(tx, "t")
        controls.cancel(tx, "b", None)
    assert completing.exception() is None
    assert ledger.claim("c") is not None


def test_the_database_refuses_two_running_operations_on_a_thread(ledger):
    line_up(ledger)
    second = tables.operations.update().where(tables.operations.c.operation_id == "b")
    with pytest.raises(IntegrityError):
        ledger.write(lambda tx: tx.execute(second.values(status="running", worker_id="w_1")))
