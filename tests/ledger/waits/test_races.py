"""Waits against what ends them, on PostgreSQL. No wake-up is lost, and none comes twice."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from holdover.errors import Conflict
from holdover.ledger import families
from holdover.ledger.execution import attempts, sweeps, waits
from holdover.ledger.requests import controls, signals
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import LeaseLost
from holdover.ledger.waits.awaited import Awaited
from tests.ledger.driver import DONE, job
from tests.ledger.test_races import race
from tests.support.processes import until

REPLY = Awaited("reply", "signal", "reply")
SIGNAL = signals.send, "op", "reply", "hello", None, None
CANCEL = controls.cancel, "op", None
BOTH_ORDERS = pytest.mark.parametrize("order", [1, -1])


@pytest.fixture
def ledger(postgres_ledger):
    return postgres_ledger


def parking(lease, wait):
    return attempts.park, lease, [], "cp", 60, [wait]


def sweep(ledger):
    ledger.write(sweeps.wake, ledger.read(sweeps.to_wake))
    assert ledger.rows(tables.wakeups) == []


def times_queued_again(ledger):
    return sum(kind in ("woken", "handed_back") for kind in ledger.kinds())


def family(ledger, *names):
    """The parent's lease, the join, and for each child the write that ends it."""
    lease = ledger.start()
    for name in names:
        ledger.write(families.start, lease, job(name))
    ends = [(attempts.complete, ledger.claim(name).lease, DONE) for name in names]
    return lease, Awaited("join", "child", children=names), ends


@BOTH_ORDERS
def test_a_signal_against_a_park(ledger, order):
    lease = ledger.start()
    assert race(ledger, *[SIGNAL, parking(lease, REPLY)][::order]) == (None, None)
    assert (ledger.status(), times_queued_again(ledger)) == ("queued", 1)


@pytest.mark.parametrize("is_in_time", [True, False])
def test_a_signal_against_its_timeout(ledger, is_in_time):
    lease = ledger.start()
    wait = ledger.write(waits.reach, lease, REPLY, timedelta(seconds=60), "cp")
    ledger.write(*parking(lease, wait))
    timeout = sweeps.wake, [("op", None, None)]
    if is_in_time:
        race(ledger, SIGNAL, timeout, seconds_between=61)
    else:
        ledger.pass_time(61)
        race(ledger, timeout, SIGNAL)
    sweep(ledger)
    assert (ledger.status(), times_queued_again(ledger)) == ("queued", 1)
    lease = ledger.claim().lease
    taken = [
        ledger.write(waits.reach, lease, Awaited(key, "signal", "reply"), timedelta(), "cp").value
        for key in ("reply", "next")
    ]
    assert taken == (["hello", None] if is_in_time else [None, "hello"])


@BOTH_ORDERS
def test_a_signal_against_the_jobs_end_is_taken_or_refused(ledger, order):
    ending = attempts.complete, ledger.start(), DONE
    _, second = race(ledger, *[SIGNAL, ending][::order])
    assert isinstance(second, Conflict) == (order == -1) == (not ledger.rows(tables.signals))


@BOTH_ORDERS
def test_a_childs_end_against_its_parents_park(ledger, order):
    lease, join, (end,) = family(ledger, "child")
    assert race(ledger, *[end, parking(lease, join)][::order]) == (None, None)
    sweep(ledger)
    assert (ledger.status(), times_queued_again(ledger)) == ("queued", 1)


@BOTH_ORDERS
def test_a_childs_end_against_its_parents_cancel(ledger, order):
    lease, join, (end, _) = family(ledger, "child", "other")
    ledger.write(*parking(lease, join))
    _, second = race(ledger, *[end, CANCEL][::order])
    sweep(ledger)
    assert isinstance(second, LeaseLost) == (order == -1)
    statuses = [ledger.status(name) for name in ("op", "child", "other")]
    assert statuses == ["cancelled", "completed" if order == 1 else "cancelled", "cancelled"]
    assert (times_queued_again(ledger), ledger.rows(tables.awaited_children)) == (0, [])


def test_a_child_that_ends_under_its_parents_cancel_causes_no_deadlock(ledger):
    """The child holds its own lock and wants the parent's. The cancel has them the other way."""
    lease, join, (end,) = family(ledger, "child")
    ledger.write(*parking(lease, join))

    def end_once_the_cancel_waits(tx):
        tx.operation("child")
        cancelling = pool.submit(ledger.write, *CANCEL)
        ledger.until_blocked()
        end[0](tx, *end[1:])
        return cancelling

    with ThreadPoolExecutor() as pool:
        with ledger.open_transaction() as tx:
            cancelling = end_once_the_cancel_waits(tx)
        cancelling.result(60)
    assert len(ledger.rows(tables.wakeups)) == 1
    sweep(ledger)
    assert (ledger.status(), ledger.status("child")) == ("cancelled", "completed")


def test_two_last_children_at_once(ledger):
    lease, join, ends = family(ledger, "one", "two")
    ledger.write(*parking(lease, join))
    assert race(ledger, *ends) == (None, None)
    sweep(ledger)
    assert (ledger.status(), times_queued_again(ledger)) == ("queued", 1)


@BOTH_ORDERS
def test_a_start_against_its_parents_cancel_leaves_no_child_running(ledger, order):
    starting = families.start, ledger.start(), job("child")
    race(ledger, *[starting, CANCEL][::order])
    assert {row.status for row in ledger.rows(tables.operations)} == {"cancelled"}


def many_joins(ledger, count):
    names = [f"child-{n}" for n in range(count)]
    lease, _, ends = family(ledger, *names)
    joins = [Awaited(name, "child", children=[name]) for name in names]
    return (attempts.park, lease, [], "cp", 60, joins), ends


@pytest.mark.parametrize("ended_before_the_park", [0, 3])
def test_a_job_with_many_joins_wakes_when_half_have_ended(ledger, ended_before_the_park):
    park, ends = many_joins(ledger, 24)
    for write in (*ends[:ended_before_the_park], park, *ends[ended_before_the_park:11]):
        ledger.write(*write)
    assert times_queued_again(ledger) == 0
    ledger.write(*ends[11])
    assert times_queued_again(ledger) == 1


def test_the_row_that_each_childs_end_reads_does_not_grow_with_the_joins(ledger):
    park, _ = many_joins(ledger, 24)
    ledger.write(*park)
    assert len(ledger.write(lambda tx: tx.operation("op")).waiting_for) == 1


def test_one_of_many_joins_wakes_its_job_a_little_later(ledger):
    park, ends = many_joins(ledger, 24)
    for write in (park, ends[0]):
        ledger.write(*write)
    until(lambda: ledger.read(sweeps.to_wake))
    sweep(ledger)
    assert times_queued_again(ledger) == 1
