import contextlib
import random
from datetime import timedelta

import pytest

from benchmarks.fleet import Broker, sweeper_of
from holdover.ledger.execution import attempts
from holdover.ledger.fleet import workers
from holdover.ledger.limits import admission, tickets
from holdover.ledger.requests import controls, submissions
from holdover.ledger.requests.submissions import Timing
from holdover.ledger.sql import tables
from tests.ledger.driver import DONE, Driver, at_once, job


@pytest.fixture
def limited(ledger):
    """Makes further processes on the same ledger, which have limits in their config."""
    with contextlib.ExitStack() as stack:

        def make(user=None, agent=None, calls=None):
            settings = {
                "max_running_per_user": user,
                "agents": {"clerk": {"model": "x:y", "max_running": agent}},
                "servers": {"shop": {"command": "x", "max_calls": calls}},
            }
            return stack.enter_context(Driver(ledger.url, ledger.folder, **settings))

        yield make


def published(ledger):
    return [operation_id for operation_id, _ in ledger.take_messages()]


def finish(ledger, operation_id):
    ledger.write(attempts.complete, ledger.claim(operation_id).lease, DONE)


def sweep(ledger):
    sweeper_of(ledger.database, ledger.worker, Broker()).sweep()


def test_one_users_many_jobs_leave_the_queue_free_for_anothers_first(limited):
    ledger = limited(user=2)
    ledger.write(submissions.submit, [job(f"a{n}") for n in range(1500)])
    ledger.submit("b", user="bob")
    sweep(ledger)
    assert published(ledger) == ["a0", "a1", "b"]
    assert (ledger.operation("a2").held_by, ledger.claim("a2")) == ("user ann", None)
    finish(ledger, "a1")
    assert (published(ledger), ledger.operation("a2").held_by) == (["a2"], None)


def test_users_alternate_at_an_agent_that_has_a_limit_too(limited):
    ledger, order = limited(user=1, agent=1), []
    ledger.write(submissions.submit, [job(f"a{n}") for n in range(3)])
    ledger.write(submissions.submit, [job(f"b{n}", user="bob") for n in range(2)])
    while due := published(ledger):
        (name,) = due
        order.append(name)
        finish(ledger, name)
    assert order == ["a0", "b0", "a1", "b1", "a2"]
    assert ledger.rows(tables.tickets) == []


def test_a_job_with_no_user_has_no_users_limit(limited):
    ledger = limited(user=1)
    ledger.write(submissions.submit, [job(name, user=None) for name in "ab"])
    assert published(ledger) == ["a", "b"]


def test_a_parked_job_makes_room_and_once_answered_goes_before_new_ones(limited):
    ledger = limited(agent=1)
    ledger.write(submissions.submit, [job(name) for name in "abc"])
    (question,) = ledger.park(ledger.claim("a").lease)
    ledger.answer(question)
    assert published(ledger) == ["a", "b"]
    finish(ledger, "b")
    assert ledger.take_messages() == [("a", "resume")]


@pytest.mark.parametrize("how", ["cancel", "lose", "back_off", "fail"])
def test_however_a_job_stops_running_the_next_is_admitted(limited, how):
    ledger = limited(user=1)
    lease = ledger.start("a")
    ledger.submit("b")
    ledger.take_messages()
    {
        "cancel": lambda: ledger.write(controls.cancel, "a", None),
        "lose": ledger.lose,
        "back_off": lambda: ledger.write(attempts.back_off, lease, "busy", 0, 900),
        "fail": lambda: ledger.write(attempts.fail, lease, "broken"),
    }[how]()
    assert published(ledger) == ["a" if how == "lose" else "b"]


def test_workers_keep_a_limit_that_the_producer_does_not_know(ledger, limited):
    worker = limited(user=1)
    ledger.write(submissions.submit, [job(name) for name in "abc"])
    assert [worker.claim(name) for name in "abc"] == [None] * 3
    assert published(worker) == ["a"]
    ledger.write(controls.cancel, "a", None)
    assert worker.claim("b") is None
    sweep(worker)
    assert published(worker) == ["b"]


@pytest.mark.parametrize(("limit", "admitted"), [(2, ["b"]), (None, ["b", "c"])])
def test_a_sweep_admits_those_for_whom_a_changed_limit_has_room(ledger, limited, limit, admitted):
    limited(agent=1).write(submissions.submit, [job(name) for name in "abc"])
    sweep(ledger)  # It has no such agent.
    assert published(ledger) == []
    sweep(deployed := limited(agent=limit))
    assert published(deployed) == admitted


def test_sweeps_come_round_to_every_line(limited):
    users = [f"u{n:02}" for n in range(45)]
    limited(user=1).write(submissions.submit, [job(u + n, user=u) for u in users for n in "ab"])
    ledger, found, after = limited(user=2), [], ""
    for _ in range(3):
        lines, after = ledger.read(admission.next_lines, after)
        found += lines
    assert (found, after) == ([f"user {user}" for user in users], "")


def test_a_job_that_no_worker_can_run_does_not_hold_up_its_user(limited):
    ledger = limited(user=1)
    ledger.submit("stray", agent="gone")
    ledger.submit("next")
    assert ledger.claim("stray") is None
    assert ledger.claim("next")


def test_a_job_whose_workers_have_gone_does_not_hold_up_its_user(limited):
    ledger = limited(user=1)
    heavy = ledger.new_worker("heavy", ["heavy"])
    ledger.submit("stranded", agent="heavy")
    ledger.submit("next")
    assert ledger.claim("stranded") is None
    sweep(ledger)
    assert ledger.claim("next") is None
    ledger.write(workers.stop, heavy)
    sweep(ledger)
    assert ledger.claim("next")


def test_a_users_limit_that_is_added_under_a_backlog_lets_another_user_through(limited):
    limited(agent=2).write(submissions.submit, [job(f"a{n}") for n in range(600)])
    ledger = limited(user=1, agent=2)
    ledger.submit("late")
    ledger.submit("b", user="bob")
    assert (ledger.claim("a0"), ledger.claim("a1")) == (None, None)
    assert sorted(published(ledger)) == ["b", "late"]
    finish(ledger, "late")
    assert published(ledger) == ["a0"]


def test_one_sweep_gets_past_a_users_many_jobs_that_come_due_together(limited, monkeypatch):
    monkeypatch.setattr("holdover.workers.maintenance.sweeper.steady_seconds", lambda: 0)
    ledger, soon = limited(user=1), Timing(timedelta(seconds=60), None)
    ledger.write(submissions.submit, [job(f"a{n}", timing=soon) for n in range(1100)])
    ledger.submit("b", user="bob", timing=soon)
    come_due = tables.operations.update().values(
        start_at=None, due_at=tables.operations.c.created_at
    )
    ledger.write(lambda tx: tx.execute(come_due))
    sweep(ledger)
    assert (ledger.operation("a1099").held_by, "b" in published(ledger)) == ("user ann", True)


def test_a_retried_job_goes_before_its_successor_who_waits_in_line(limited):
    ledger = limited(user=1)
    lease = ledger.start("first", thread="t")
    ledger.submit("other")
    ledger.submit("second", thread="t")
    ledger.write(attempts.fail, lease, "broken")
    ledger.write(controls.retry, "first", None)
    ledger.take_messages()
    finish(ledger, "other")
    finish(ledger, "first")
    assert published(ledger) == ["first", "second"]


def test_racing_workers_never_run_more_than_the_limit(limited):
    names, seen = [f"op{n}" for n in range(24)], []
    crew = [limited(user=2, agent=3) for _ in range(3)]
    crew[0].write(submissions.submit, [job(n, user=f"u{i % 2}") for i, n in enumerate(names)])

    def work(ledger, seed):
        dice = random.Random(seed)
        while left := [r for r in ledger.rows(tables.operations) if r.status != "completed"]:
            seen.append([row.user for row in left if row.status == "running"])
            sweep(ledger)
            due = [row.operation_id for row in left if row.due_at] or names
            if claim := ledger.claim(dice.choice(due)):
                seen.append([r.user for r in ledger.rows(tables.operations) if r.worker_id])
                ledger.write(attempts.complete, claim.lease, DONE)

    at_once(*(lambda each=each, n=n: work(each, n) for n, each in enumerate(crew)))
    assert max(map(len, seen)) <= 3
    assert max(users.count(user) for users in seen for user in users) <= 2
    assert crew[0].rows(tables.tickets) == []


@pytest.mark.parametrize("how", ["returns", "lost", "stops"])
def test_a_call_waits_until_another_has_returned_or_its_worker_is_gone(limited, how):
    one, two, line = limited(calls=1), limited(calls=1), "server shop"
    one.write(tickets.take_for_call, one.start("a"), line, "first")
    two.write(tickets.take_for_call, two.start("b"), line, "second")
    one.write(controls.cancel, "a", None)  # Its call is still in flight.
    assert [two.read(tickets.is_admitted, n) for n in ("first", "second")] == [True, False]
    {
        "returns": lambda: one.write(tickets.give_up_for_call, "a", "first"),
        "lost": one.lose,
        "stops": lambda: one.write(workers.stop, one.worker),
    }[how]()
    assert [two.read(tickets.is_admitted, n) for n in ("first", "second")] == [None, True]
