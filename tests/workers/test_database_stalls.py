"""The database is there, and something keeps a worker from writing to it."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
from sqlalchemy import text

from holdover import Client, NotFound, Status, Unavailable
from holdover.ledger.connection import watched_connection
from holdover.ledger.connection.writer import Writer
from holdover.ledger.requests import controls, schedules
from holdover.ledger.sql.transaction import Transaction
from holdover.workers.maintenance.scheduler import Scheduler
from tests.support.processes import free_port, until
from tests.support.project import call, completed
from tests.support.tcp_proxy import TcpProxy
from tests.telemetry.instruments import statuses

LIFE_LOCKS = (
    "FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


@pytest.fixture
def url(project, postgres):
    project.settings["database"] = postgres.new_database()
    return project.settings["database"]


@pytest.fixture
def proxy(postgres):
    with contextlib.closing(TcpProxy(postgres.port)) as made:
        yield made


def through(proxy, postgres, url):
    return url.replace(f":{postgres.port}/", f":{proxy.port}/")


def alter(postgres, url, setting):
    """For new sessions. Those that are open are ended."""
    name = url.rpartition("/")[2]
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} SET {setting}")
        theirs = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
        admin.execute(theirs, [name])


def test_a_worker_gives_up_connections_that_have_gone_silent(project, postgres, url, proxy):
    project.journal.close("after-effect")
    project.submit(call("transfer", to="acme"))
    project.settings["database"] = through(proxy, postgres, url)
    project.worker("only")
    project.journal.wait_for("after-effect")
    proxy.silence_open_connections()
    project.journal.open("after-effect")
    assert (completed(project.wait()), len(project.effects())) == ("sent 10 to acme", 1)


def test_a_worker_whose_writes_stay_stuck_gives_its_jobs_up(project, postgres, url, proxy):
    project.settings["lease_seconds"] = 2
    project.journal.close("turn-0")
    project.submit()
    project.settings["database"] = through(proxy, postgres, url)
    project.settings["monitoring"] = {"port": (port := free_port())}
    stuck = project.worker("stuck")
    project.journal.wait_for("turn-0")
    assert statuses(port) == (200, 200)
    del project.settings["monitoring"]
    project.settings["database"] = url
    project.ready(project.worker("healthy"))
    proxy.silence_at(b"holdover_checkpoints")
    project.journal.open("turn-0")
    completed(project.wait())
    assert project.events("claimed")[-1]["worker"] == "healthy"
    assert "writes have been stuck" in stuck.output
    assert statuses(port) == (200, 503)


def test_a_client_waits_for_a_slow_server_and_not_for_a_silent_one(
    project, postgres, url, proxy, monkeypatch
):
    monkeypatch.setattr(watched_connection, "SILENT_SECONDS", 0.2)
    project.submit()
    project.settings["database"] = through(proxy, postgres, url)
    with Client(project.config()) as client:
        slow = text("SELECT 1 FROM pg_sleep(0.7)")
        assert client.backend.database.read(lambda tx: tx.execute(slow).scalar()) == 1
        proxy.silence_open_connections()
        with pytest.raises(TimeoutError):
            client.wait("job", timeout=0.1)
        proxy.silence_at(b"clock_timestamp")
        with pytest.raises(Unavailable, match="has not answered"):
            client.status("job")


def test_a_result_outlasts_a_database_that_takes_no_writes(project, postgres, url):
    project.settings["lease_seconds"] = 2
    project.journal.close("after-effect")
    project.submit(call("transfer", to="acme"))
    project.settings["monitoring"] = {"port": (port := free_port())}
    worker = project.worker("first")
    project.journal.wait_for("after-effect")
    del project.settings["monitoring"]
    project.ready(project.worker("second"))
    alter(postgres, url, "default_transaction_read_only = on")
    project.journal.open("after-effect")
    until(lambda: "Holding" in worker.output, "the worker to hold its write")
    refused = project.command("submit", "teller", "Hello")
    assert ("takes no writes" in refused.stderr, "Traceback" in refused.stderr) == (True, False)
    with psycopg.connect(url, autocommit=True) as reader:
        lapsed = "SELECT bool_and(lease_ends_at < now()) FROM holdover_workers"
        until(lambda: reader.execute(lapsed).fetchone()[0], "the leases to lapse")
    assert statuses(port) == (200, 503)
    # The sessions that are open stay read-only, as those to an old primary do.
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {url.rpartition('/')[2]} RESET ALL")
    assert (completed(project.wait()), len(project.effects())) == ("sent 10 to acme", 1)
    assert project.events("asked") == project.events("worker_lost") == []
    until(lambda: statuses(port) == (200, 200))


@pytest.mark.parametrize("replace", [False, True])
def test_an_applications_open_transaction_holds_up_only_its_own_thread(project, url, replace):
    project.journal.close("after-effect")
    project.submit(call("transfer", to="first"), id="first", thread="chat")
    project.worker("only", concurrency=2)
    project.journal.wait_for("after-effect")
    with psycopg.connect(url) as application:
        project.submit(id="next", thread="chat", replace=replace, connection=application)
        project.journal.open("after-effect")
        project.submit(call("transfer", to="other"), id="other")
        completed(project.wait("other"))
        if not replace:
            completed(project.wait("first"))
    assert completed(project.wait("next")) == "sent 10 to first"


def test_an_open_transaction_holds_up_no_other_schedule(project, url):
    minutely = {"cron": "* * * * *", "agent": "teller", "prompt": project.plan()}
    project.settings["schedules"] = {"first": minutely | {"thread": "chat"}, "second": minutely}
    project.submit(id="earlier", thread="chat")
    database, wanted = project.client.backend.database, project.client.config.schedules

    def seen_an_hour_ago(tx):
        tx.now -= timedelta(hours=1)
        for name, schedule in wanted.items():
            schedules.advance(tx, name, schedule)

    database.write(seen_an_hour_ago)
    with psycopg.connect(url) as application:
        project.submit(id="next", thread="chat", connection=application)
        assert Scheduler(database, wanted, "test").one_pass() == 1
    assert Scheduler(database, wanted, "test").one_pass() >= 1


def test_no_write_is_tried_while_its_row_is_locked(project, url):
    project.submit(id="locked")
    database = project.client.backend.database
    with contextlib.closing(Writer(database)) as writer, psycopg.connect(url) as application:
        application.execute("SELECT 1 FROM holdover_operations FOR UPDATE")
        held = writer.submit(controls.cancel, "locked", None)
        with pytest.raises(NotFound):
            writer.submit(controls.cancel, "missing", None).result(60)
        assert database.write(Transaction.locked_by_others, ["locked", "missing"]) == {"locked"}
        assert not held.done()
        application.rollback()
        held.result(60)


def test_a_slow_statement_outlasts_a_server_with_no_connection_to_spare(
    project, postgres, url, monkeypatch
):
    monkeypatch.setattr(watched_connection, "SILENT_SECONDS", 0.2)
    database, slow = project.client.backend.database, text("SELECT 1 FROM pg_sleep(0.7)")
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {url.rpartition('/')[2]} ALLOW_CONNECTIONS false")
    assert database.read(lambda tx: tx.execute(slow).scalar()) == 1


def test_a_stricter_default_isolation_refuses_no_submit(project, postgres, url):
    project.submit(id="first", thread="chat")
    alter(postgres, url, "default_transaction_isolation = serializable")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: project.submit(id=f"job-{n}", thread="chat"), range(40)))
    assert len(project.client.list(status=Status.QUEUED)) == 41


def test_a_crowd_of_reads_cannot_take_the_heartbeats_connection(project, url):
    project.settings["lease_seconds"] = 1
    project.client  # noqa: B018 - the ledger must exist
    engine = project.host._services.database.engine
    (before,) = project.client.workers()
    until(lambda: project.client.workers()[0].seen_at > before.seen_at)
    with contextlib.ExitStack() as taken:
        while engine.pool.checkedout() < engine.pool.size():
            taken.enter_context(engine.connect())
        for _ in range(2):
            (before,) = project.client.workers()
            until(lambda seen=before.seen_at: project.client.workers()[0].seen_at > seen, seconds=9)


def test_slow_searches_of_the_store_cost_a_worker_neither_its_lease_nor_its_other_jobs(
    project, url
):
    project.settings["lease_seconds"] = 2
    project.settings["agents"]["searcher"] = {"factory": "tests.workers.harmful:searcher"}
    project.ready(project.worker("only", concurrency=20))
    searches = [f"search-{number}" for number in range(16)]
    with psycopg.connect(url) as slow:
        # The lock keeps each search on its connection, as a large store would.
        slow.execute("LOCK holdover_store_items")
        for name in searches:
            project.client.submit("searcher", project.plan(), operation_id=name)
        project.journal.wait_for("searching", times=len(searches))
        project.submit(call("balance", account="a"))
        completed(project.wait())
        two_leases_on = project.client.workers()[0].seen_at + timedelta(seconds=4)
        until(lambda: project.client.workers()[0].seen_at > two_leases_on, "heartbeats", 9)
        waiting = "SELECT count(*) FROM pg_locks WHERE relation = %s::regclass AND NOT granted"
        until(lambda: slow.execute(waiting, ["holdover_store_items"]).fetchone()[0] == 2)
        project.client.submit("searcher", project.plan(), operation_id="another's", user="bo")
        until(lambda: slow.execute(waiting, ["holdover_store_items"]).fetchone()[0] == 3)
    jobs = [project.wait(name) for name in searches]
    assert {(completed(job), job.attempts) for job in jobs} == {("found 0", 1)}


def test_a_heartbeat_that_crosses_the_loss_of_its_lock_does_not_claim_to_hold_it(project):
    heartbeat = project.host._heartbeat
    holds_lock = text("SELECT holds_lock FROM holdover_workers")
    with heartbeat._beating:
        heartbeat.renew_without_lock()
        heartbeat.beat()  # It still takes the lock for its own.
        assert not project.client.backend.database.read(lambda tx: tx.execute(holds_lock).scalar())


def test_a_worker_claims_nothing_until_its_lapsed_lease_is_renewed(project):
    project.submit()
    heartbeat = project.host._heartbeat
    with heartbeat._beating:
        heartbeat.valid_until = 0
        attempt = project.host.begin("job", "task")
        with pytest.raises(TimeoutError):
            attempt.result(0.5)
        assert project.client.status("job").attempts == 0
        heartbeat.beat()
    assert attempt.result(60) == "completed"


def test_a_deleted_sqlite_ledger_accepts_no_job(project):
    project.submit()
    shutil.rmtree(project.folder / ".holdover")
    with pytest.raises(Unavailable, match="has been deleted"):
        project.submit(id="lost")
    with Client(project.config()) as fresh:
        fresh.list()
    with pytest.raises(Unavailable, match="has been replaced"):
        project.submit(id="lost")


def test_a_worker_warns_of_another_ledgers_messages(project, caplog):
    project.client  # noqa: B018 - the ledger must exist
    project.host.begin("theirs", "task").result()
    assert "give each a `namespace`" in caplog.text


def test_a_worker_that_lost_its_life_lock_sends_nothing_until_it_has_renewed(project, url):
    project.settings["lease_seconds"] = 600
    project.journal.close("turn-0")
    project.submit(call("transfer", to="acme"))
    attempt = project.host.begin("job", "task")
    project.journal.wait_for("turn-0")
    with psycopg.connect(url) as blocker:
        blocker.execute("SELECT FROM holdover_workers FOR NO KEY UPDATE")
        blocker.execute(f"SELECT pg_terminate_backend(pid) {LIFE_LOCKS}")
        until(project.host.why_not_ready, "the worker to doubt its lease")
        project.journal.open("turn-0")
        attempt.result()
        assert project.effects() == []
    assert (project.text(), len(project.effects())) == ("sent 10 to acme", 1)
    assert project.events("worker_lost") == []


def test_a_worker_takes_its_life_lock_again_though_it_was_never_told_of_the_loss(
    project, postgres, url, proxy
):
    project.settings |= {"database": through(proxy, postgres, url), "lease_seconds": 3}
    project.client  # noqa: B018 - the ledger must exist
    project.host  # noqa: B018
    with psycopg.connect(url, autocommit=True) as admin:
        holder = f"SELECT pid {LIFE_LOCKS}"
        (pid,) = admin.execute(holder).fetchone()
        proxy.silence_open_connections()
        admin.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])
        until(lambda: admin.execute(holder).fetchone(), "the lock to be held again")
