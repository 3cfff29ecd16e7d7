"""Stores a ledger of the newest schema, from real runs: python -m tests.stored.make

For a new schema, first copy the last folder's holdover.toml, agent.py and server.py into one of
the new revision's name. Never make a released schema's ledger anew.
"""

import os
import shutil
import tempfile
import textwrap
from datetime import timedelta
from pathlib import Path

from sqlalchemy import create_mock_engine, select
from sqlalchemy.schema import CreateIndex, CreateTable

from holdover import Client
from holdover.ledger.connection import schema
from holdover.ledger.retention import passes
from holdover.ledger.sql import tables
from tests.stored import dumps
from tests.support.processes import until

STORED = Path(__file__).with_name(schema.REVISIONS[-1])
_VERSION_TABLE = f"CREATE TABLE {schema.VERSION_TABLE} (version_num VARCHAR(32) PRIMARY KEY)"


def live(client, folder):
    def submit(job, tools, agent="clerk", **options):
        client.submit(agent, f"{job} {tools}", operation_id=job, user="ann", **options)

    def run(job, *words, **options):
        submit(job, *words, **options)
        client.wait(job, timeout=120)

    def start_hanging(job, tools):
        submit(job, tools)
        until(lambda: [each.kind for each in client.history(job)].count("call_sent") == 2)
        if "ship" in tools:
            until(lambda: f"shipped {job}" in (folder / "effects.txt").read_text())

    worker = dumps.start_worker(folder, "first", STORED_MAKING="1")
    try:
        run("pruned", "charge")
        database = client.backend.database
        sum(passes.prune(database, passes.rules_for(database, client.config, timedelta())))
        run("completed", "charge")
        run("failed", "charge", "reviewed")
        run("interrupt", "charge", "reviewed")
        run("form", "charge book")
        run("approval", "charge refund")
        run("thread-1", "charge", thread="talk")
        run("thread-2", "refund", thread="talk")
        submit("thread-3", "charge", thread="talk")
        start_hanging("reconcile", "charge ship")
        worker.kill()
        worker = dumps.start_worker(folder, "second", STORED_MAKING="1")
        client.wait("reconcile", timeout=120)
        start_hanging("reading", "charge look")
        start_hanging("sending", "charge ship")
    finally:
        worker.kill()
    submit("queued", "charge", deadline="1d")


def forget_this_machine(tx, folder):
    tx.execute(tables.workers.update().values(host="stored", pid=1))
    for table in tables.metadata.sorted_tables:
        rows = repr(tx.execute(select(table)).all())
        for path in (folder, STORED.parents[2]):
            assert str(path) not in rows, f"{table.name} holds a path of this machine"


def schema_as_sql(dialect):
    engine, statements = create_mock_engine(f"{dialect}://", None), [_VERSION_TABLE]
    for table in tables.metadata.sorted_tables:
        indexes = sorted(table.indexes, key=lambda index: index.name)
        for each in (CreateTable(table), *map(CreateIndex, indexes)):
            statements.append(" ".join(str(each.compile(dialect=engine.dialect)).split()))
    options = {"subsequent_indent": "  ", "break_on_hyphens": False}
    return "".join(f"{textwrap.fill(each, 100, **options)};\n" for each in statements)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["STORED_DATABASE"] = url = f"sqlite:///{folder / 'ledger.db'}"
        dumps.copy_project(STORED, folder)
        with Client(folder / "holdover.toml") as client:
            client.list()  # Sets the ledger up.
            live(client, folder)
            client.backend.database.write(forget_this_machine, folder)
        dumps.dump(url, STORED / "ledger.jsonl")
        shutil.copy(folder / "effects.txt", STORED)
    for dialect in ("sqlite", "postgresql"):
        (STORED / f"{dialect}.sql").write_text(schema_as_sql(dialect))


if __name__ == "__main__":
    main()
