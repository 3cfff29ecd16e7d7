"""Stores a ledger of the newest schema, from real runs: python -m tests.stored.make

For a new schema, first copy the last folder's project into a folder of the new revision's name.
Never make a released schema's ledger anew.
"""

import contextlib
import os
import re
import shutil
import socket
import sys
import sysconfig
import tempfile
import textwrap
from datetime import timedelta
from pathlib import Path

from langgraph_sdk import get_sync_client
from sqlalchemy import Text, create_mock_engine, func, select, type_coerce
from sqlalchemy.schema import CreateIndex, CreateTable

from holdover import Client
from holdover.ledger.auth import identities
from holdover.ledger.connection import schema
from holdover.ledger.retention import passes
from holdover.ledger.sql import agent_server_tables, tables
from tests.stored import dumps
from tests.support.processes import until

STORED = Path(__file__).with_name(schema.REVISIONS[-1])
MAKING = {"STORED_MAKING": "1"}
# The module of the Agent Server's tables adds them to the others.
TABLES = agent_server_tables.metadata.sorted_tables
_VERSION_TABLE = f"CREATE TABLE {schema.VERSION_TABLE} (version_num VARCHAR(32) PRIMARY KEY)"


class Maker:
    def __init__(self, client, folder, exits):
        self.client, self.folder, self.exits = client, folder, exits

    def make(self):
        serve, port = dumps.start_serve(self.folder)
        self.exits.callback(serve.kill)
        worker = self.start_worker("first")
        self.finish_jobs()
        self.park_on_questions()
        self.park_on_waits()
        serve.wait_for_port(port)
        sdk = self.exits.enter_context(self.sdk(port))
        assistant = self.chat(sdk)

        self.start_hanging("reconcile", "charge ship")
        worker.kill()
        worker = self.start_worker("second")
        self.client.wait("reconcile", timeout=120)
        self.start_hanging("reading", "charge look")
        self.start_hanging("sending", "charge ship")
        worker.kill()

        self.submit("queued", "charge", deadline="1d")
        options = {"schedule": "* * * * *", "on_run_completed": "keep", "input": say("tick")}
        sdk.crons.create(assistant, metadata={"from": "cron"}, **options)

    def finish_jobs(self):
        self.run("pruned", "charge")
        database = self.client.backend.database
        sum(passes.prune(database, passes.rules_for(database, self.client.config, timedelta())))
        self.run("completed", "charge", labels={"batch": "first"})
        self.run("failed", agent="reviewed")

    def park_on_questions(self):
        self.run("interrupt", agent="reviewed")
        self.run("form", "book")
        self.run("thread-1", "charge", thread="talk")
        self.run("thread-2", "refund", thread="talk", labels={"batch": "first"}, stream=True)
        self.submit("thread-3", "charge", thread="talk")
        self.run("large", agent="editor")
        self.run("store", agent="librarian")
        # The fork parks between two calls: one that it has inherited, and one that it has yet to.
        (question,) = self.run("original", agent="reviewed").questions
        self.client.answer(question.question_id, "accept", {"value": "first"})
        self.client.wait("original", timeout=120)
        self.client.fork("original", new_id="fork")
        self.client.wait("fork", timeout=120)

    def park_on_waits(self):
        def until_waiting(job, name):
            def names():
                return [each.name or each.kind for each in self.client.status(job).waiting_for]

            until(lambda: names() == [name], f"{job} to wait for {name}")

        self.submit("time", agent="sleeper")
        until_waiting("time", "time")
        self.submit("signal", agent="listener")
        for text in ("taken", "kept"):
            self.client.signal("signal", "note", {"text": text}, key=text)
        until_waiting("signal", "reply")
        self.submit("children", agent="parent")
        until_waiting("children", "child")
        for child in self.client.list(parent="children"):
            self.client.wait(child.operation_id, timeout=120)
        until_waiting("children", "child")
        self.submit("task", "studio__render")
        until_waiting("task", "studio__render")

    def sdk(self, port):
        """The key opens nothing but this ledger, and is kept to show that it still does."""
        _, key = self.client.backend.database.write(identities.create_key, "operator", None, None)
        (self.folder / "key.txt").write_text(f"{key}\n")
        return get_sync_client(url=f"http://127.0.0.1:{port}", api_key=key, timeout=120)

    def chat(self, sdk):
        def tone(name):
            return {"config": {"configurable": {"tone": name}}}

        assistant = sdk.assistants.create("chat", name="Polite", **tone("curt"))["assistant_id"]
        sdk.assistants.update(assistant, **tone("polite"))
        thread = sdk.threads.create(metadata={"topic": "orders"})["thread_id"]
        for text in ("chat-1", "chat-2", "chat-3"):
            sdk.runs.wait(thread, assistant, input=say(text))
        return assistant

    def start_worker(self, name):
        worker = dumps.start_worker(self.folder, name, **MAKING)
        self.exits.callback(worker.kill)
        return worker

    def submit(self, job, tools="", agent="clerk", **options):
        prompt = f"{job} {tools}".strip()
        self.client.submit(agent, prompt, operation_id=job, user="ann", **options)

    def run(self, job, tools="", **options):
        self.submit(job, tools, **options)
        return self.client.wait(job, timeout=120)

    def start_hanging(self, job, tools):
        self.submit(job, tools)
        until(lambda: [each.kind for each in self.client.history(job)].count("call_sent") == 2)
        if "ship" in tools:
            until(lambda: f"shipped {job}" in (self.folder / "effects.txt").read_text())


def say(text):
    return {"messages": [{"type": "human", "content": text}]}


def forget_this_machine(tx, folder):
    """Takes its name out of the workers' rows, and its paths out of tracebacks."""
    paths = [folder, sysconfig.get_path("purelib"), sys.base_prefix, STORED.parents[2]]
    tx.execute(tables.workers.update().values(host="stored", pid=1))
    for column in (tables.operations.c.error, tables.events.c.data):
        text = type_coerce(column, Text)
        for path in paths:
            text = func.replace(text, f"{path}/", "")
        tx.execute(column.table.update().values({column: text}))
    host = re.compile(rf"(?<![\w-]){re.escape(socket.gethostname())}(?![\w-])")
    for table in TABLES:
        values = [value for row in tx.execute(select(table)) for value in row]
        for path in paths:
            assert f"{path}/" not in repr(values), f"{table.name} holds a path of this machine"
        texts = [value for value in values if not isinstance(value, bytes)]
        assert not host.search(repr(texts)), f"{table.name} holds the name of this machine"


def schema_as_sql(dialect):
    engine, statements = create_mock_engine(f"{dialect}://", None), [_VERSION_TABLE]
    for table in TABLES:
        indexes = sorted(table.indexes, key=lambda index: index.name)
        for each in (CreateTable(table), *map(CreateIndex, indexes)):
            statements.append(" ".join(str(each.compile(dialect=engine.dialect)).split()))
    options = {"subsequent_indent": "  ", "break_on_hyphens": False}
    return "".join(f"{textwrap.fill(each, 100, **options)};\n" for each in statements)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        dumps.copy_project(STORED, folder)
        os.environ["STORED_DATABASE"] = url = f"sqlite:///{folder / 'ledger.db'}"
        with Client(folder / "holdover.toml") as client:
            client.list()  # Sets the ledger up.
            with contextlib.ExitStack() as exits:
                os.environ["STORED_STUDIO"] = dumps.start_studio(folder, exits, **MAKING)
                Maker(client, folder, exits).make()
            client.backend.database.write(forget_this_machine, folder)
        dumps.dump(url, STORED / "ledger.jsonl")
        for file in ("effects.txt", "key.txt"):
            shutil.copy(folder / file, STORED)
    for dialect in ("sqlite", "postgresql"):
        (STORED / f"{dialect}.sql").write_text(schema_as_sql(dialect))


if __name__ == "__main__":
    main()
