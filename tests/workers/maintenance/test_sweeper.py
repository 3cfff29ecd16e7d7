"""The sweeper's passes, on a real ledger whose clock the tests move."""

from types import SimpleNamespace

import pytest

from holdover.errors import Unavailable
from holdover.ledger.execution import sweeps
from holdover.ledger.fleet import workers
from holdover.ledger.fleet.life_locks import life_lock
from holdover.ledger.questions import asking
from holdover.records import Status
from holdover.workers.maintenance import sweeper as sweeper_module
from holdover.workers.maintenance.sweeper import Sweeper
from tests.ledger.driver import LEASE_SECONDS, TTL_SECONDS, Driver
from tests.support.processes import until


class Broker:
    def __init__(self):
        self.queued = 0
        self.lost = []

    def length(self, queue):
        return self.queued

    def report_lost(self, worker):
        self.lost.append((worker.name, [each.operation_id for each in worker.attempts]))


@pytest.fixture
def clock(monkeypatch):
    """The worker's own clock, which stands still."""
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(sweeper_module, "steady_seconds", lambda: clock.seconds)
    return clock


@pytest.fixture
def broker():
    return Broker()


@pytest.fixture
def sweeper(ledger, broker, clock):
    return Sweeper(ledger, broker, ledger.new_worker("sweeping"))


def sweep(sweeper):
    sweeper.one_pass()
    sweeper.one_pass()


def test_an_idle_sweep_writes_nothing(ledger, sweeper, monkeypatch):
    ledger.start()
    monkeypatch.setattr(ledger, "write", lambda work, *_: pytest.fail(f"It ran {work}."))
    sweep(sweeper)
    assert ledger.status() is Status.RUNNING


def test_a_lost_workers_job_is_queued_again_and_reported_once(ledger, sweeper, broker):
    ledger.start()
    ledger.take_messages()
    ledger.pass_time(LEASE_SECONDS + 1)
    sweeper.one_pass()
    assert ledger.take_messages() == [("op", "resume")]
    sweep(sweeper)
    assert broker.lost == [("w", ["op"])]


def test_a_glance_between_passes_finds_the_death_of_a_neighbour_that_has_a_job(ledger, sweeper):
    ledger.start()
    lock = life_lock(ledger.database, ledger.worker.worker_id)
    ledger.beat(ledger.worker, lock.hold())
    sweeper.one_pass()
    sweeper.glance()
    assert ledger.status() is Status.RUNNING
    lock.release()
    until(lambda: ledger.read(sweeps.missing_workers))
    sweeper.glance()
    ledger.pass_time(sweeps.CUT_LEASE_SECONDS)
    sweeper.glance()
    assert ledger.status() is Status.QUEUED


def test_a_sweeper_never_takes_its_own_worker_for_lost(ledger, broker, clock):
    ledger.start()
    ledger.pass_time(LEASE_SECONDS + 1)
    sweep(Sweeper(ledger, broker, ledger.worker))
    assert (ledger.status(), broker.lost) == (Status.RUNNING, [])


def test_after_an_outage_workers_get_time_to_renew(ledger, sweeper, clock, monkeypatch):
    def down(*_):
        raise Unavailable("The database is down.")

    ledger.start()
    ledger.pass_time(LEASE_SECONDS + 1)
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "read", down)
        with pytest.raises(Unavailable):
            sweeper.one_pass()
    for clock.seconds in (0, 1, 2):
        sweep(sweeper)
        assert ledger.status() is Status.RUNNING
    clock.seconds = 4
    sweep(sweeper)
    assert ledger.status() is Status.QUEUED


def test_every_second_pass_asks_an_expired_question_anew(ledger, sweeper):
    (first,) = ledger.park(ledger.start())
    ledger.pass_time(TTL_SECONDS + 1)
    sweeper.one_pass()
    assert "question_expired" not in ledger.kinds()
    sweeper.one_pass()
    (second,) = ledger.operation().questions
    assert second.question_id != first.question_id


@pytest.mark.parametrize(("queued", "published"), [(0, [("op", "run")]), (1, []), (None, [])])
def test_a_job_is_published_again_only_if_the_broker_lacks_its_message(
    ledger, sweeper, broker, queued, published
):
    ledger.submit()
    ledger.take_messages()
    ledger.pass_time(60)
    broker.queued = queued
    sweep(sweeper)
    assert ledger.take_messages() == published


def test_a_raised_limit_admits_the_job_that_waited(ledger, broker, clock):
    with Driver(ledger.url, ledger.folder, max_running_per_user=1) as before:
        before.start("first")
        before.submit("second")
        assert before.operation("second").held_by == "user ann"
    with Driver(ledger.url, ledger.folder, max_running_per_user=2) as after:
        sweep(Sweeper(after, broker, workers.Identity("sweeping", frozenset(["clerk"]), 1)))
        assert after.take_messages() == [("second", "run")]


@pytest.mark.parametrize("error", [ValueError("odd row"), Unavailable("no such index")])
@pytest.mark.parametrize("step", ["out_of_time", "expire", "queues_with_due", "unpublished"])
def test_a_step_that_keeps_failing_does_not_switch_takeover_off(
    ledger, sweeper, clock, monkeypatch, step, error
):
    def fail(*_):
        raise error

    ledger.park(ledger.start("parked"))
    ledger.submit("queued")
    ledger.start()
    monkeypatch.setattr(sweeps, step, fail)
    ledger.pass_time(TTL_SECONDS - LEASE_SECONDS)
    ledger.beat(ledger.worker)
    for _ in range(10):
        clock.seconds += 1
        sweep(sweeper)
    ledger.pass_time(LEASE_SECONDS + 1)
    sweep(sweeper)
    sweep(sweeper)
    assert ledger.status() is Status.QUEUED


def test_one_operation_that_cannot_be_expired_holds_up_no_other(ledger, sweeper, monkeypatch):
    first = {name: ledger.park(ledger.start(name))[0] for name in ("a", "odd", "b")}
    expire_due = asking.expire_due

    def expire(tx, operation):
        assert operation.operation_id != "odd"
        expire_due(tx, operation)

    monkeypatch.setattr(asking, "expire_due", expire)
    ledger.pass_time(TTL_SECONDS + 1)
    sweep(sweeper)
    assert [name for name in first if ledger.operation(name).questions == [first[name]]] == ["odd"]


def test_a_database_that_takes_no_writes_is_reported_without_a_traceback(
    ledger, sweeper, monkeypatch, caplog
):
    def refuse(*_):
        raise Unavailable("It takes no writes.")

    ledger.park(ledger.start("parked"))
    ledger.pass_time(TTL_SECONDS + 1)
    monkeypatch.setattr(sweeps, "expire", refuse)
    sweep(sweeper)
    assert "a step of the sweep must wait" in caplog.text
    assert not any(record.exc_info for record in caplog.records)
