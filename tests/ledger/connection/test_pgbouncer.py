"""PostgreSQL behind PgBouncer in transaction mode."""

import asyncio
import contextlib
import sys

import psycopg
import pytest
from fastmcp import Client as McpClient
from sqlalchemy import Column, Connection, MetaData, Table, Text

from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.ledger.connection.engines import is_pooled
from holdover.servers import DurableServer, Transaction
from tests.ledger.driver import at_once
from tests.support.infrastructure import PgBouncer
from tests.support.processes import Process
from tests.support.project import asked, call, completed

# PgBouncer keeps track of application_name itself.
LEFT_IN_A_SESSION = """
SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
UNION ALL SELECT statement FROM pg_prepared_statements
UNION ALL SELECT name FROM pg_cursors WHERE is_holdable
UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


@pytest.fixture
def pgbouncer(postgres):
    server = PgBouncer(postgres)
    yield server
    server.remove()


def left_in_sessions(url):
    """Open transactions hold all of the pool's connections at once, so each one is looked at."""
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(psycopg.connect(url)) for _ in range(PgBouncer.POOL_SIZE)]
        return [row for client in clients for row in client.execute(LEFT_IN_A_SESSION)]


def test_a_pooler_is_told_from_postgresql_itself(project, postgres, pgbouncer):
    for server, pooled in ((postgres, False), (pgbouncer, True)):
        project.settings["database"] = server.new_database()
        with contextlib.closing(Database(project.config())) as database:
            for _ in range(2):
                with database.engine.connect() as connection:
                    assert is_pooled(connection) is pooled
                    connection.invalidate()


def test_jobs_ask_and_outlive_a_worker_and_leave_nothing_in_a_session(project, pgbouncer):
    url = pgbouncer.new_database()
    project.settings.update(database=url, lease_seconds=3, max_running_per_user=4)
    config = project.config()
    command = ["-m", "holdover", "migrate"]
    migrations = [
        Process([sys.executable, *command], project.folder / f"migrate-{n}.log", cwd=config.folder)
        for n in range(2)
    ]
    assert [each.wait() for each in migrations] == [0, 0]
    with contextlib.closing(Database(config)) as database:
        schema.require_current(database)

    workers = {name: project.worker(name) for name in ("a", "b")}
    project.ready(*workers.values())
    # Enough of the same statements for psycopg to prepare them, if it were allowed to.
    jobs = [f"job-{number}" for number in range(10)]
    at_once(*(lambda id=id: project.submit(call("transfer", to=id), id=id) for id in jobs))
    for each in jobs:
        completed(project.wait(each))
    project.submit(call("loan", to="answered"))
    asked(project.wait())

    project.journal.close("turn-1")
    project.answer(start="2027-03-01")
    project.journal.wait_for("turn-1", len(jobs) + 1)
    victim = project.client.status("job").worker
    workers[victim].kill()
    project.journal.open("turn-1")
    completed(project.wait())
    assert project.events("claimed")[-1]["worker"] != victim
    assert sorted(project.effects("to")) == [(to,) for to in ["answered", *jobs]]
    assert not any("prepared" in worker.output for worker in workers.values())
    for worker in workers.values():
        worker.kill()
    assert left_in_sessions(url) == []


@pytest.mark.anyio
async def test_a_durable_server_runs_a_call_once(pgbouncer):
    url, tables = pgbouncer.new_database(), MetaData()
    payments = Table("payments", tables, Column("payee", Text))
    server, mailed = DurableServer("bank", database=url, tables=tables), []

    @server.tool
    def pay(to: str, db: Connection = Transaction) -> str:
        db.execute(payments.insert().values(payee=to))
        return to

    @server.tool
    def mail(to: str) -> str:
        mailed.append(to)
        return to

    payees = list("abcdefgh")
    async with McpClient(server) as client:
        results = await asyncio.gather(
            *(
                client.call_tool(tool, {"to": to}, meta={"holdover/call-id": tool + to})
                for tool in ("pay", "mail")
                for to in payees * 2
            )
        )
    assert [result.data for result in results] == payees * 4
    with psycopg.connect(url) as connection:
        paid = [payee for (payee,) in connection.execute("SELECT payee FROM payments")]
    assert sorted(paid) == sorted(mailed) == payees
    assert left_in_sessions(url) == []
