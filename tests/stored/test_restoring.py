"""What the manual says of backups, with its own commands."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess

import psycopg

from tests.support.docs import example
from tests.support.project import asked, call, completed
from tests.support.services import program


def run(command, folder, **variables):
    programs = os.path.dirname(program(command, "postgresql"))
    variables = os.environ | variables | {"PATH": f"{programs}:{os.environ['PATH']}"}
    text = example("docs/how-to/backups.md", f"{command} --")
    subprocess.run(["sh", "-ec", text], cwd=folder, env=variables, check=True)


def copy(source, target):
    opened = (contextlib.closing(sqlite3.connect(path)) for path in (source, target))
    with next(opened) as old, next(opened) as new:
        old.backup(new)


def back_up(url, folder):
    if url.startswith("sqlite"):
        copy(folder / "ledger.db", folder / "ledger.backup")
    else:
        run("pg_dump", folder, DATABASE_URL=url)


def restore(url, folder):
    """In place, which is the worst case: an old worker still reaches it."""
    if url.startswith("sqlite"):
        copy(folder / "ledger.backup", folder / "ledger.db")
        return
    with psycopg.connect(url) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    run("pg_restore", folder, NEW_DATABASE_URL=url)


def test_after_a_restore_each_forgotten_call_is_asked_about_and_none_repeated(
    project, database_url
):
    project.settings["database"] = database_url
    project.server["tools"] = {
        "wire": {"approval": True},
        "invoice": {"idempotency_argument": "key"},
    }
    old = project.worker("old", concurrency=1)
    project.submit(call("wire", to="approved"), id="parked")
    asked(project.wait("parked"))
    project.journal.close("turn-1")
    turns = [call("transfer", to=name) for name in ("before", "first", "second")]
    project.submit(*turns, call("balance", account="a"), id="running")
    project.journal.wait_for("turn-1")
    project.submit(call("invoice", to="keyed"), id="queued")
    back_up(database_url, project.folder)

    project.journal.open("turn-1")
    project.answer(id="parked")
    jobs = ("parked", "running", "queued")
    for job in jobs:
        completed(project.wait(job))
    effects = sorted(project.effects("to"))
    assert effects == [("approved",), ("before",), ("first",), ("keyed",), ("second",)]

    freeze(old, database_url)
    restore(database_url, project.folder)
    for _ in range(2):
        ran = project.command("after-restore", "--json")
        assert json.loads(ran.stdout)["unfinished"] == 3, ran.stderr
    old.send(signal.SIGCONT)
    project.worker("new")

    project.answer(id="parked")
    doubted = []
    for job in jobs:
        while (operation := project.wait(job)).questions:
            question = asked(operation)
            assert (question.request_type, "restored" in question.message) == ("reconcile", True)
            doubted.append(question.arguments["to"])
            project.answer("done", id=job, result="found")
        assert "found" in completed(operation)
    assert doubted == ["approved", "first", "second", "keyed"]
    assert sorted(project.effects("to")) == effects
    assert (old.wait(), "was restored" in old.output) == (1, True)

    project.submit(call("transfer", to="new"), id="new")
    assert completed(project.wait("new")) == "sent 10 to new"


def freeze(worker, url):
    """Outside of a write, as SQLite would keep its lock for as long."""
    if not url.startswith("sqlite"):
        worker.send(signal.SIGSTOP)
        return
    with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"), timeout=30)) as ledger:
        ledger.execute("BEGIN IMMEDIATE")
        worker.send(signal.SIGSTOP)
        os.waitpid(worker.popen.pid, os.WUNTRACED)
