"""Two transactions on PostgreSQL, the second begun while the first is still open."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from holdover.errors import Conflict
from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import text_result
from holdover.ledger.connection.database import begin
from holdover.ledger.execution import attempts, calls, sweeps
from holdover.ledger.fleet import workers
from holdover.ledger.questions import answers
from holdover.ledger.requests import controls
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import LeaseLost
from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import CheckpointRow, Stream
from tests.ledger.driver import DONE, LEASE_SECONDS, TTL_SECONDS, reconcile_ask, result
from tests.support.processes import until

WAITS = text("SELECT 1 FROM pg_locks WHERE NOT granted")
CHECKPOINT = (Stream("t", ""), CheckpointRow("cp", None, "cp", "op", b"state"))
CANCEL = (controls.cancel, "op", None)
EXPIRE = (sweeps.expire, ["op"])


@pytest.fixture
def ledger(postgres_ledger):
    return postgres_ledger


def race(ledger, first, second, *, seconds_between=0):
    """What each gave or raised. The first commits once the second has ended, or waits for it."""
    now = ledger.read(lambda tx: tx.now)
    ledger.pass_time(seconds_between)
    with ThreadPoolExecutor() as pool, ledger.open_transaction() as tx:
        tx.now = now
        value = first[0](tx, *first[1:])
        other = pool.submit(ledger.write, *second)
        until(lambda: other.done() or ledger.read(lambda tx: tx.execute(WAITS).first()))
    return value, other.exception() or other.result()


def answering(question, action="accept", **content):
    return answers.answer, question, action, content, None


def recovering(ledger):
    """A sweep, at a time when the worker's leases have ended."""
    ledger.pass_time(LEASE_SECONDS + 1)
    return sweeps.recover_worker, ledger.worker.worker_id


def stored_answers(ledger):
    return [row.action for row in ledger.rows(tables.answers)]


def stored_result(ledger):
    return ledger.read(recorded.get, "c1").result


@pytest.fixture
def question(ledger):
    (asked,) = ledger.park(ledger.start())
    ledger.take_messages()
    return asked


@pytest.fixture
def doubt(ledger):
    """A lost worker's write of its result, and the next attempt's write of its question."""
    lost = ledger.start()
    record = ledger.send(lost)
    ledger.lose()
    parking = (attempts.park, ledger.claim().lease, [reconcile_ask(record)], "cp", TTL_SECONDS)
    return (calls.end_round, lost, record, result("charged")), parking


def test_a_claim_that_waited_for_another_gets_nothing(ledger):
    ledger.submit()
    claims = [(attempts.claim, "op", ledger.new_worker(name)) for name in ("first", "second")]
    won, lost = race(ledger, *claims)
    assert (won.lease.token, lost) == (1, None)
    assert (ledger.operation().worker, ledger.kinds()) == ("first", ["submitted", "claimed"])


def test_a_sweep_does_not_queue_a_job_that_is_being_completed(ledger):
    lease, sweep = ledger.start(), recovering(ledger)
    _, swept = race(ledger, (attempts.complete, lease, DONE), sweep)
    assert swept.attempts == ledger.lose().attempts == []
    assert ledger.status() == "completed"


def test_a_job_does_not_move_on_while_its_checkpoint_is_being_stored(ledger):
    lease, sweep = ledger.start(), recovering(ledger)
    _, swept = race(ledger, (checkpoints.put, lease, *CHECKPOINT), sweep)
    assert (swept.attempts, ledger.status()) == ([], "running")


def test_a_checkpoint_that_waited_for_a_sweep_is_refused(ledger):
    lease, sweep = ledger.start(), recovering(ledger)
    _, refusal = race(ledger, sweep, (checkpoints.put, lease, *CHECKPOINT))
    assert isinstance(refusal, LeaseLost)
    assert ledger.rows(tables.checkpoints) == []


def test_a_checkpoint_that_waited_for_the_next_claim_is_refused(ledger):
    stale = ledger.start()
    ledger.lose()
    claiming = (attempts.claim, "op", ledger.new_worker())
    _, refusal = race(ledger, claiming, (checkpoints.put, stale, *CHECKPOINT))
    assert isinstance(refusal, LeaseLost)
    assert ledger.rows(tables.checkpoints) == []


def test_an_answer_in_time_stands_though_it_commits_after_the_deadline(ledger, question):
    outcomes = race(ledger, answering(question), EXPIRE, seconds_between=TTL_SECONDS + 1)
    assert outcomes == (None, None)
    assert (ledger.status(), stored_answers(ledger)) == ("queued", ["accept"])
    assert "question_expired" not in ledger.kinds()


def test_an_answer_that_waited_for_the_expiry_does_not_reach_the_new_question(ledger, question):
    ledger.pass_time(TTL_SECONDS + 1)
    # The answer began before the deadline, so only the sweep's commit can stop it.
    _, refusal = race(ledger, EXPIRE, answering(question), seconds_between=-TTL_SECONDS)
    (anew,) = ledger.operation().questions
    assert isinstance(refusal, Conflict)
    assert anew.question_id in str(refusal)
    assert stored_answers(ledger) == []


def test_an_answer_that_waited_for_another_is_refused(ledger, question):
    _, refusal = race(ledger, answering(question, "decline"), answering(question))
    assert isinstance(refusal, Conflict)
    assert stored_answers(ledger) == ["decline"]


def test_the_same_answer_twice_at_once_succeeds_and_resumes_once(ledger, question):
    assert race(ledger, answering(question), answering(question)) == (None, None)
    assert (stored_answers(ledger), ledger.kinds().count("resumed")) == (["accept"], 1)


def test_an_answer_that_waited_for_a_cancel_is_refused(ledger, question):
    _, refusal = race(ledger, CANCEL, answering(question))
    assert isinstance(refusal, Conflict)
    assert (ledger.status(), stored_answers(ledger)) == ("cancelled", [])


def test_a_cancel_that_waited_for_an_answer_stops_the_job(ledger, question):
    assert race(ledger, answering(question), CANCEL) == (None, None)
    assert (ledger.status(), ledger.claim()) == ("cancelled", None)


def test_a_park_that_waited_for_the_late_result_asks_nobody(ledger, doubt):
    race(ledger, *doubt)
    assert (ledger.status(), stored_result(ledger)) == ("queued", text_result("charged"))
    assert "asked" not in ledger.kinds()


def test_a_late_result_that_waited_for_the_park_withdraws_its_question(ledger, doubt):
    race(ledger, *reversed(doubt))
    assert (ledger.status(), stored_result(ledger)) == ("queued", text_result("charged"))
    assert ledger.kinds()[-2:] == ["question_withdrawn", "resumed"]


@pytest.mark.parametrize("action", ["retry", "done"])
def test_an_answer_that_waited_for_the_late_result_is_refused(ledger, doubt, action):
    late_result, parking = doubt
    ledger.write(*parking)
    _, refusal = race(ledger, late_result, answering(ledger.operation().questions[0], action))
    assert isinstance(refusal, Conflict)
    assert (stored_answers(ledger), stored_result(ledger)) == ([], text_result("charged"))


@pytest.mark.parametrize(("action", "stands"), [("retry", "charged"), ("done", "seen")])
def test_a_late_result_that_waited_for_an_answer_fills_only_a_gap(ledger, doubt, action, stands):
    late_result, parking = doubt
    ledger.write(*parking)
    race(ledger, answering(ledger.operation().questions[0], action, result="seen"), late_result)
    assert (stored_result(ledger), ledger.kinds().count("resumed")) == (text_result(stands), 1)
    assert ledger.kinds()[-1] == "call_returned"


def test_a_sweep_leaves_a_worker_whose_heartbeat_is_being_written(ledger):
    lease, sweep = ledger.start(), recovering(ledger)
    held, swept = race(ledger, (workers.beat, ledger.worker, LEASE_SECONDS, False), sweep)
    assert (held, swept, ledger.status()) == ({lease}, None, "running")


def test_a_heartbeat_that_waited_for_a_sweep_does_not_report_the_lost_lease(ledger):
    ledger.start()
    beating = (workers.beat, ledger.worker, LEASE_SECONDS, False)
    _, held = race(ledger, recovering(ledger), beating)
    assert (held, ledger.status()) == (set(), "queued")


def test_a_worker_that_froze_within_its_transactions_is_recovered_all_the_same(ledger):
    lease, engine = ledger.start(), ledger.database.engine
    with engine.connect() as beating, engine.connect() as writing:
        workers.beat(begin(beating), ledger.worker, 10 * LEASE_SECONDS, False)
        tx = begin(writing)
        checkpoints.put(tx, lease, *CHECKPOINT)
        tx.flush()
        sweep = recovering(ledger)
        until(lambda: ledger.write(*sweep) and ledger.status() == "queued", "the recovery")
        for frozen in (beating, writing):
            with pytest.raises(DBAPIError):
                frozen.commit()
    assert ledger.rows(tables.checkpoints) == []
