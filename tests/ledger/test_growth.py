"""What is read must not grow with the ledger, nor for each worker with the number of workers."""

import pytest

from benchmarks.database_cost import reads
from benchmarks.fleet import Broker, Fleet, sweeper_of
from benchmarks.ledger_uses import FilledLedger
from holdover.ledger import views
from holdover.ledger.connection import schema
from holdover.ledger.execution import attempts, sweeps
from holdover.ledger.fleet import workers
from holdover.ledger.requests import controls, submissions
from holdover.ledger.sql import tables
from holdover.records import Status
from tests.ledger.driver import DONE, Driver, ask, job
from tests.support.processes import until

FINISHED, PARKED, QUEUED = 12000, 3000, 9000


@pytest.fixture
def new_ledger(database_url, tmp_path):
    """Without the dead rows of other tests, which sway the planner."""
    with Driver(database_url, tmp_path) as ledger:
        schema.migrate(ledger.database)
        yield ledger


@pytest.mark.parametrize(
    ("database_url", "stale"),
    [("sqlite", False), ("postgresql", False), ("postgresql", True)],
    indirect=["database_url"],
)
def test_no_use_walks_through_a_large_ledger(database_url, stale, tmp_path):
    # A page of 51 operations takes SQLite 8,200 steps, and a walk at least four for each row.
    most = 9500 if database_url.startswith("sqlite") else 600

    def too_costly(uses):
        for use in uses.values():
            for _ in range(12):  # Until PostgreSQL has a generic plan.
                use()
        found = {name: reads(ledger.database, use) for name, use in uses.items()}
        return {name: count for name, count in found.items() if count > most}

    with Driver(database_url, tmp_path) as ledger:
        schema.migrate(ledger.database)
        filled = FilledLedger(ledger, FINISHED, PARKED, stale=stale)
        uses = filled.uses()
        if stale:  # These read the operations of a status that the statistics have never seen.
            del uses["list by agent"], uses["list by agent and status"]
        assert too_costly(uses) == {}
        assert too_costly(filled.uses_with_backlog(QUEUED)) == {}


def test_a_large_submit_to_a_new_ledger_does_not_read_what_it_has_written(new_ledger, monkeypatch):
    monkeypatch.setattr(submissions, "_JOBS_PER_STATEMENT", 50)
    jobs = [job(f"op{n}") for n in range(2000)]
    new_ledger.read(submissions.count_new, jobs)  # Its plans are made while the ledger is empty.
    read = reads(new_ledger.database, lambda: new_ledger.write(submissions.submit, jobs))
    assert read < len(jobs) * (1000 if new_ledger.url.startswith("sqlite") else 10)


def test_a_long_line_is_not_walked_through(database_url, tmp_path):
    with Driver(database_url, tmp_path, max_running_per_user=1) as ledger:
        schema.migrate(ledger.database)
        names = (f"op{n}" for n in range(3000))
        sweeper = sweeper_of(ledger.database, ledger.worker, Broker(1))

        def one_job():
            ledger.write(attempts.complete, ledger.claim(next(names)).lease, DONE)
            sweeper.sweep()

        for n in range(12):  # Plans are made while there is no line.
            ledger.submit(f"op{n}")
            one_job()
        if database_url.startswith("postgresql"):
            ledger.write(lambda tx: tx.connection.exec_driver_sql("ANALYZE"))
            sweeper.sweep()
        ledger.write(submissions.submit, [job(f"op{n}") for n in range(12, 3000)])
        one_job()
        assert reads(ledger.database, one_job) < (4000 if "sqlite" in database_url else 300)


def test_ending_an_operation_does_not_read_its_threads_past(new_ledger):
    ledger = new_ledger

    def read_to_end(name):
        lease = ledger.start(name, thread="t")
        return reads(ledger.database, lambda: ledger.write(attempts.complete, lease, DONE))

    first = read_to_end("first")
    past = [f"op{n}" for n in range(300)]
    ledger.write(submissions.submit, [job(name, thread="t") for name in past])
    ledger.write(lambda tx: [controls.cancel(tx, name, None) for name in past])
    read_to_end("clears the index of dead entries")
    assert read_to_end("last") < first + 100


def test_a_list_by_user_or_agent_is_in_order_across_statuses(ledger):
    for name in "abcde":
        ledger.submit(name)
    ledger.claim("b")
    ledger.write(controls.cancel, "d", None)

    def listed(**filters):
        return "".join(o.operation_id for o in ledger.read(views.newest_operations, **filters))

    assert listed(user="ann", limit=4) == "edcb"
    assert listed(agent="clerk", before="e", limit=3) == "dcb"
    assert listed(user="ann", agent="clerk", status=Status.QUEUED, limit=9) == "eca"
    assert listed(user="ann", agent="other", limit=9) == ""


def test_a_question_leaves_the_inboxes_however_it_closes(ledger):
    approval = ask("k", "approval", approvers=["ann", "bob", "cy"])
    answered, _, _ = (ledger.park(ledger.start(name), approval)[0] for name in "abc")
    assert {row.user for row in ledger.rows(tables.inboxes)} == {"bob", "cy"}
    ledger.answer(answered, user="bob")
    ledger.write(controls.cancel, "b", None)
    ledger.let_questions_expire()
    assert ledger.read(views.open_questions, limit=9, user="cy") == ledger.operation("c").questions
    ledger.let_questions_expire()
    ledger.let_questions_expire()
    assert ledger.rows(tables.inboxes) == []


def test_a_long_queue_that_the_broker_loses_is_published_by_the_next_sweep(ledger):
    ledger.write(submissions.submit, [job()])
    long_ago = tables.operations.update().values(published_at=ledger.read(lambda tx: tx.after(-60)))
    ledger.write(lambda tx: tx.execute(long_ago))
    sweeper = sweeper_of(ledger.database, ledger.worker, broker := Broker(100_000))
    sweeper.sweep()
    ledger.take_messages()
    broker.queued = 0
    sweeper.sweep()
    assert ledger.take_messages() == [("op", "run")]


def test_a_worker_reads_no_more_among_many_than_among_few(ledger):
    def read_by_one(size):
        with Fleet(ledger, size) as fleet:
            for sweeper in fleet.sweepers:
                sweeper.sweep()
            return reads(ledger.database, fleet.live_one_heartbeat) / size

    assert read_by_one(40) < 2 * read_by_one(8)


@pytest.mark.parametrize("dead", [[0], [7], [2, 3, 4, 5, 6], [0, 1, 2, 3, 5, 6, 7]])
def test_one_look_by_each_survivor_cuts_the_leases_of_all_who_died(ledger, monkeypatch, dead):
    monkeypatch.setattr("random.randint", lambda *_: 1000)  # No roll call comes by chance.
    monkeypatch.setattr("holdover.workers.maintenance.sweeper.steady_seconds", lambda: 0)
    with Fleet(ledger, 8) as fleet:
        for sweeper in fleet.sweepers:
            sweeper.sweep()
        for n in dead:
            fleet.locks[n].release()
        until(lambda: len(ledger.read(sweeps.missing_workers)) == len(dead))
        for n in set(range(8)) - set(dead):
            fleet.sweepers[n].recover_lost_workers()
        soon = ledger.read(lambda tx: tx.after(sweeps.CUT_LEASE_SECONDS))
        cut = {row.worker_id for row in ledger.rows(tables.workers) if row.lease_ends_at <= soon}
        assert cut == {fleet.identities[n].worker_id for n in dead}


def test_three_workers_watch_each_so_that_a_frozen_one_hides_no_death(ledger):
    with Fleet(ledger, 6) as fleet:
        fleet.locks[1].release()
        until(lambda: ledger.read(sweeps.missing_workers))
        watched = [ledger.read(sweeps.neighbourhood, w.worker_id)[1:] for w in fleet.identities]
        sees = [bool(ledger.read(sweeps.missing_among, each)) for each in watched]
    assert sees == [True, False, False, False, True, True]


def test_a_roll_call_finds_the_job_of_a_worker_that_is_nobodys_neighbour(ledger, monkeypatch):
    monkeypatch.setattr("holdover.workers.maintenance.sweeper.steady_seconds", lambda: 0)
    with Fleet(ledger, 4) as fleet:
        sweeper = fleet.sweepers[0]
        sweeper.sweep()
        ledger.submit()
        ledger.write(workers.stop, ledger.worker)
        ledger.claim()  # Its claim was still on the way.
        for _ in range(4):
            sweeper.recover_lost_workers()
        assert ledger.status() == "queued"
