import signal
import sys

import pytest
from sqlalchemy import text

from holdover.ledger.connection import schema
from holdover.ledger.execution import attempts, calls, sweeps
from holdover.ledger.fleet import life_locks, workers
from holdover.ledger.fleet.workers import Identity
from holdover.ledger.requests import controls
from holdover.ledger.sql import tables
from tests.ledger.driver import DONE, LEASE_SECONDS, Driver, result
from tests.support.processes import Process, until

HOLD_THE_LOCK = """
import os, pathlib, signal, sys
from holdover.config import parse_config
from holdover.ledger.connection.database import Database
from holdover.ledger.fleet.life_locks import life_lock

database = Database(parse_config({"database": sys.argv[1]}, pathlib.Path("holdover.toml")))
lock = life_lock(database, sys.argv[2])
is_held = lock.hold()
if os.fork() == 0:  # As a job may, with multiprocessing.
    print("held" if is_held else "refused", flush=True)
signal.pause()
"""


def statuses(ledger):
    return [worker.status for worker in ledger.read(workers.everyone)]


def die(ledger, times, *operation_ids):
    for _ in range(times):
        worker = ledger.new_worker()
        for operation_id in operation_ids:
            assert ledger.claim(operation_id, worker)
        ledger.lose(worker)


def test_one_heartbeat_renews_all_of_a_workers_leases(ledger):
    leases = {ledger.start("a"), ledger.start("b")}
    for _ in range(3):
        ledger.pass_time(LEASE_SECONDS / 2)
        assert ledger.read(sweeps.missing_workers) == []
        assert ledger.beat(ledger.worker) == leases
    assert [worker.running for worker in ledger.read(workers.everyone)] == [2]


def test_a_heartbeat_reports_a_cancelled_lease_as_gone(ledger):
    ledger.start()
    ledger.write(controls.cancel, "op", None)
    assert ledger.beat(ledger.worker) == set()


def test_a_silent_workers_jobs_move_to_the_resume_queue(ledger):
    ledger.submit()
    ledger.write(attempts.claim, "op", ledger.worker, "celery-task")
    ledger.take_messages()
    ledger.pass_time(LEASE_SECONDS + 1)
    assert ledger.read(sweeps.missing_workers) == [ledger.worker.worker_id]
    assert ledger.lose().attempts == [sweeps.LostAttempt("op", 1, "celery-task")]
    assert (ledger.take_messages(), statuses(ledger)) == ([("op", "resume")], ["lost"])
    assert ledger.read(sweeps.missing_workers) == []
    again = ledger.lose()
    assert (again.attempts, again.is_news) == ([], False)
    assert ledger.claim(worker=ledger.new_worker()).lease.token == 2


def test_a_worker_that_renews_between_the_look_and_the_remedy_keeps_its_jobs(ledger):
    lease = ledger.start()
    ledger.pass_time(LEASE_SECONDS + 1)
    (missing,) = ledger.read(sweeps.missing_workers)
    ledger.beat(ledger.worker)
    assert ledger.write(sweeps.recover_worker, missing) is None
    assert ledger.beat(ledger.worker) == {lease}


def test_a_worker_that_wakes_up_is_alive_without_its_old_leases(ledger):
    ledger.start()
    ledger.lose()
    assert ledger.beat(ledger.worker) == set()
    assert statuses(ledger) == ["alive"]


def test_a_restarted_worker_does_not_renew_its_namesakes_leases(ledger):
    ledger.start()
    ledger.pass_time(LEASE_SECONDS + 1)
    assert ledger.beat(ledger.new_worker(ledger.worker.name)) == set()
    assert ledger.read(sweeps.missing_workers) == [ledger.worker.worker_id]


def test_a_job_that_a_stopped_worker_left_behind_is_recovered(ledger):
    ledger.start()
    ledger.write(workers.stop, ledger.worker)
    assert ledger.read(sweeps.missing_among, ledger.read(sweeps.neighbourhood, "w_any"))
    (missing,) = ledger.read(sweeps.missing_workers)
    ledger.write(sweeps.recover_worker, missing)
    assert (ledger.status(), statuses(ledger)) == ("queued", ["lost"])


def test_old_workers_are_forgotten_unless_they_hold_jobs(ledger):
    ledger.new_worker("idle")
    ledger.start()
    ledger.pass_time(2 * 86400)
    assert [worker.name for worker in ledger.read(workers.everyone)] == [ledger.worker.name]
    ledger.write(sweeps.forget_old_workers)
    assert [row.name for row in ledger.rows(tables.workers)] == [ledger.worker.name]


def test_a_sweep_passes_over_a_locked_operation_and_comes_back_for_it(postgres_ledger):
    ledger = postgres_ledger
    held, _ = ledger.start("held"), ledger.start("free")
    with ledger.open_transaction() as tx:
        tx.fence(held)
        assert [each.operation_id for each in ledger.lose().attempts] == ["free"]
    assert ledger.read(sweeps.missing_workers) == [ledger.worker.worker_id]
    assert [each.operation_id for each in ledger.lose().attempts] == ["held"]


def test_six_deaths_without_progress_fail_a_job_and_a_retry_forgives_them(ledger):
    ledger.submit()
    die(ledger, 5, "op")
    assert ledger.status() == "queued"
    die(ledger, 1, "op")
    assert ledger.status() == "failed"
    assert "holdover retry" in ledger.operation().error.message
    ledger.write(controls.retry, "op", None)
    die(ledger, 5, "op")
    assert ledger.status() == "queued"


def test_progress_forgives_deaths(ledger):
    ledger.submit()
    die(ledger, 5, "op")
    lease = ledger.claim().lease
    ledger.write(calls.end_round, lease, ledger.send(lease), result("paid"))
    ledger.lose()
    assert ledger.status() == "queued"


def test_a_worker_runs_one_suspect_at_a_time_so_neighbours_do_not_fail(ledger):
    ledger.submit("poison")
    ledger.submit("neighbour")
    die(ledger, 3, "poison", "neighbour")
    for _ in range(3):
        worker = ledger.new_worker()
        assert ledger.claim("poison", worker)
        assert ledger.claim("neighbour", worker) is None
        ledger.lose(worker)
    ledger.write(attempts.complete, ledger.claim("neighbour").lease, DONE)
    assert (ledger.status("poison"), ledger.status("neighbour")) == ("failed", "completed")


@pytest.fixture
def child(ledger, tmp_path):
    """A process that holds a worker's life lock and has forked, and that worker."""
    worker = Identity("child", frozenset(["clerk"]), 1)
    command = [sys.executable, "-c", HOLD_THE_LOCK, ledger.url, worker.worker_id]
    process = Process(command, tmp_path / "child.log")
    try:
        assert until(lambda: process.output, "the lock").strip() == "held"
        yield process, worker
    finally:
        process.kill()


def test_a_killed_worker_is_seen_long_before_its_lease_ends(ledger, child):
    process, worker = child
    ledger.beat(worker, holds_lock=True)
    ledger.submit()
    ledger.claim(worker=worker)
    assert (ledger.read(sweeps.missing_workers), statuses(ledger)) == ([], ["alive"])
    process.send(signal.SIGKILL)  # Its fork lives on.
    assert until(lambda: ledger.read(sweeps.missing_workers)) == [worker.worker_id]
    assert statuses(ledger) == ["lost"]
    if not ledger.url.startswith("sqlite"):
        assert ledger.write(sweeps.recover_worker, worker.worker_id) is None
        assert ledger.status() == "running"
        ledger.pass_time(sweeps.CUT_LEASE_SECONDS)
    ledger.write(sweeps.recover_worker, worker.worker_id)
    assert ledger.status() == "queued"


def test_a_worker_whose_lock_file_was_deleted_is_not_taken_for_dead(tmp_path):
    with Driver(f"sqlite:///{tmp_path / 'ledger.db'}", tmp_path) as ledger:
        schema.migrate(ledger.database)
        lease, worker = ledger.start(), ledger.worker
        lock = life_locks.life_lock(ledger.database, worker.worker_id)
        ledger.beat(worker, lock.hold())
        (file,) = (tmp_path / "ledger.db-workers").iterdir()
        file.unlink()
        assert ledger.write(sweeps.recover_worker, worker.worker_id) is None
        assert ledger.beat(worker, lock.hold()) == {lease}
        lock.release()
        assert ledger.read(sweeps.missing_workers) == [worker.worker_id]


def test_a_live_worker_whose_lock_was_freed_renews_and_keeps_its_jobs(postgres_ledger):
    ledger = postgres_ledger
    lease, worker = ledger.start(), ledger.worker
    lock = life_locks.life_lock(ledger.database, worker.worker_id)
    ledger.beat(worker, lock.hold())
    lock.release()
    ledger.write(sweeps.recover_worker, until(lambda: ledger.read(sweeps.missing_workers))[0])
    ledger.beat(worker, lock.hold())
    ledger.pass_time(10 * sweeps.CUT_LEASE_SECONDS)
    assert ledger.read(sweeps.missing_workers) == []
    assert ledger.beat(worker, True) == {lease}
    lock.release()


def test_a_worker_notices_when_postgresql_drops_its_lock(postgres_ledger):
    ledger, worker_id = postgres_ledger, postgres_ledger.worker.worker_id
    lock = life_locks.life_lock(ledger.database, worker_id)
    assert lock.hold()
    assert not lock.watch(0)
    drop = text(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_locks WHERE locktype = 'advisory' "
        "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    )
    ledger.write(lambda tx: tx.execute(drop))
    assert lock.watch(60)
    assert lock.hold()
    assert ledger.read(life_locks.freed, [worker_id]) == set()
    lock.release()
