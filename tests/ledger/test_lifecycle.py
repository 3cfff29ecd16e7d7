from datetime import UTC, datetime
from functools import partial

import pytest
from sqlalchemy.exc import IntegrityError

from holdover.errors import Conflict, NotFound
from holdover.ledger import lifecycle
from holdover.ledger.execution import attempts, calls
from holdover.ledger.requests import controls
from holdover.ledger.sql import tables
from holdover.ledger.waits.awaited import Awaited
from holdover.records import Result, Status, Usage
from tests.ledger.driver import DONE, at_once, result

ALLOWED = {
    "queued": {"running", "cancelled", "expired"},
    "running": {
        "completed",
        "failed",
        "queued",
        "waiting_for_input",
        "waiting",
        "cancelled",
        "expired",
    },
    "waiting_for_input": {"queued", "expired", "cancelled"},
    "waiting": {"queued", "expired", "cancelled"},
    "failed": {"queued"},
    "expired": {"queued"},
    "completed": set(),
    "cancelled": set(),
}


def bring_to(ledger, status):
    ledger.submit()
    if status == "cancelled":
        ledger.write(controls.cancel, "op", None)
    elif status != "queued":
        lease = ledger.claim().lease
        if status == "completed":
            ledger.write(attempts.complete, lease, DONE)
        elif status == "failed":
            ledger.write(attempts.fail, lease, "The key is wrong.")
        elif status == "waiting":
            ledger.write(attempts.park, lease, [], "cp", 60, [Awaited("k", "signal", "reply")])
        elif status != "running":
            ledger.park(lease)
            for _ in range(3 if status == "expired" else 0):
                ledger.let_questions_expire()
    assert ledger.status() == status


@pytest.mark.parametrize("status", ALLOWED)
def test_no_other_change_of_status_is_possible(ledger, status):
    bring_to(ledger, status)
    for target in set(Status) - ALLOWED[status]:
        with pytest.raises(Conflict):
            ledger.write(lambda tx, to: lifecycle.move(tx, tx.operation("op"), to, "x"), target)


@pytest.mark.parametrize("status", ["queued", "running", "waiting_for_input"])
def test_any_unfinished_operation_can_be_cancelled_and_again_changes_nothing(ledger, status):
    bring_to(ledger, status)
    ledger.write(controls.cancel, "op", "ann")
    cancelled = ledger.operation()
    assert (cancelled.status, cancelled.worker, cancelled.questions) == ("cancelled", None, [])
    ledger.write(controls.cancel, "op", "ann")
    assert ledger.kinds().count("cancelled") == 1


@pytest.mark.parametrize("status", ["completed", "failed", "expired"])
def test_a_finished_operation_cannot_be_cancelled(ledger, status):
    bring_to(ledger, status)
    with pytest.raises(Conflict, match=status):
        ledger.write(controls.cancel, "op", None)


@pytest.mark.parametrize("status", ["failed", "expired"])
def test_a_retry_clears_the_error_and_queues_the_operation(ledger, status):
    bring_to(ledger, status)
    assert ledger.operation().error.message
    ledger.take_messages()
    ledger.write(controls.retry, "op", "ann")
    assert (ledger.status(), ledger.operation().error) == ("queued", None)
    assert ledger.take_messages() == [("op", "resume")]
    assert ledger.claim().lease.token == 2


@pytest.mark.parametrize("status", sorted(ALLOWED.keys() - {"failed", "expired"}))
def test_nothing_else_can_be_retried(ledger, status):
    bring_to(ledger, status)
    with pytest.raises(Conflict, match=status):
        ledger.write(controls.retry, "op", None)


@pytest.mark.parametrize(
    ("control", "status"), [(controls.cancel, "queued"), (controls.retry, "failed")]
)
def test_another_user_can_neither_cancel_nor_retry(ledger, control, status):
    bring_to(ledger, status)
    with pytest.raises(NotFound):
        ledger.write(control, "op", "bob")
    assert ledger.status() == status


def test_a_completed_operation_shows_its_result_and_no_worker(ledger):
    ledger.write(attempts.complete, ledger.start(), Result("Booked.", {"seats": 2}))
    done = ledger.operation()
    assert (done.result, done.error, done.worker) == (Result("Booked.", {"seats": 2}), None, None)


@pytest.mark.parametrize(
    ("status", "values"),
    [
        ("cancelled", {"status": "paused"}),
        ("running", {"worker_id": None}),
        ("completed", {"worker_id": "w_1"}),
        ("waiting_for_input", {"due_at": datetime.now(UTC)}),
    ],
)
def test_the_database_refuses_an_impossible_operation(ledger, status, values):
    bring_to(ledger, status)
    with pytest.raises(IntegrityError):
        ledger.write(lambda tx: tx.execute(tables.operations.update().values(values)))


def test_the_history_tells_every_step_in_order(ledger):
    lease = ledger.start()
    ledger.write(calls.end_round, lease, ledger.send(lease), result("paid"))
    ledger.answer(ledger.park(lease)[0])
    ledger.write(attempts.complete, ledger.claim().lease, DONE)
    steps = (
        "submitted claimed call_sent call_returned asked parked answered resumed claimed completed"
    )
    assert [(e.number, e.kind) for e in ledger.history()] == list(enumerate(steps.split(), 1))


def test_a_change_and_its_event_are_undone_together(ledger):
    lease = ledger.start()
    before, _ = ledger.everything(), ledger.take_messages()

    def crash(tx):
        attempts.hand_back(tx, lease)
        tx.flush()
        raise RuntimeError("crash")

    with pytest.raises(RuntimeError, match="crash"):
        ledger.write(crash)
    assert ledger.everything() == before
    assert ledger.take_messages() == []


def test_racing_writes_number_their_events_without_gaps(ledger):
    record = partial(ledger.write, attempts.record_model_call, ledger.start(), Usage(1, 1, 1))
    at_once(*[record] * 8)
    assert [event.number for event in ledger.history()] == list(range(1, 11))
    assert ledger.operation().usage == Usage(8, 8, 8)
