"""A tool must not write in a Django transaction that could roll back after its call is recorded."""

import subprocess
import sys

import psycopg
import pytest

from holdover import Status
from holdover.tasks.tools.django_transactions import is_write
from tests.support.project import asked, completed, environment
from tests.workers.test_host_applications import SHOP, django_variables

ALLOWED = ["atomic-read", "bare-awrite", "bare-own_atomic"]
REFUSED = [
    *("atomic-write", "atomic-own_atomic", "atomic-swallow", "atomic-on_commit", "atomic-awrite"),
    *("atomic-reconciled", "bare-nested", "manual-swallow"),
]


def test_a_write_in_a_callers_transaction_fails_the_job_until_it_is_moved(project, on_servers):
    url, client, mails = project.settings["database"], project.client, project.folder / "mails"

    def execute(statement):
        with psycopg.connect(url) as database:
            cursor = database.execute(statement)
            return cursor.description and sorted(name for (name,) in cursor)

    execute("CREATE TABLE django_shop_order (id serial, name text)")
    project.agent["factory"] = f"{SHOP}.transactions:graph"
    project.spawn("worker", "holdover", "worker", **django_variables(url))
    for name in ALLOWED + REFUSED:
        client.submit("teller", input={"log": [name]}, operation_id=name)
    for name in ALLOWED:
        asked(project.wait(name))
        project.answer(id=name, value="yes")
        completed(project.wait(name))
    assert {name: project.wait(name).status for name in REFUSED} == dict.fromkeys(
        REFUSED, Status.FAILED
    )
    for name in REFUSED:
        assert "Move transaction.atomic() into the tool" in client.status(name).error.message
    assert execute("SELECT name FROM django_shop_order") == ALLOWED
    assert set(mails.read_text().split()) == {"after-read", "atomic-write"}

    (project.folder / "fixed").touch()
    name = "atomic-write"
    client.retry(name)
    assert asked(project.wait(name)).request_type == "reconcile"
    assert mails.read_text().count(name) == 1
    project.answer("retry", id=name)
    asked(project.wait(name))
    project.answer(id=name, value="yes")
    completed(project.wait(name))
    assert execute("SELECT name FROM django_shop_order") == sorted([*ALLOWED, name])


THEIR_TEST = f"""
from types import SimpleNamespace
import pytest
from django.db import connections
from django.test import TestCase
from {SHOP} import transactions

class Test(TestCase):
    @pytest.fixture(autouse=True)
    def runner(self, run_agent, monkeypatch):
        self.run_agent, self.monkeypatch = run_agent, monkeypatch

    def run_job(self):
        run = self.run_agent("teller", input={{"log": ["bare-own_atomic"]}})
        assert run.operation.questions, run.operation

    def test_on_the_tools_own_connection_and_then_on_the_tests(self):
        self.run_job()
        ours = connections["default"]
        ours.inc_thread_sharing()
        self.monkeypatch.setattr(ours, "close", lambda: None)
        self.monkeypatch.setattr(connections, "_connections", SimpleNamespace(default=ours))
        self.run_job()

with connections["default"].schema_editor() as editor:
    editor.create_model(transactions.Order)
"""


def test_the_transaction_of_djangos_test_case_does_not_count(project):
    project.agent["factory"] = f"{SHOP}.transactions:graph"
    project.config()
    (project.folder / "test_shop.py").write_text(THEIR_TEST)
    variables = environment() | django_variables(f"sqlite:///{project.folder / 'shop.db'}")
    command = [sys.executable, "-m", "pytest", "test_shop.py"]
    ran = subprocess.run(command, cwd=project.folder, env=variables, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


@pytest.mark.parametrize(
    ("sql", "writes"),
    [
        ('(SELECT "delete" FROM a) UNION (SELECT 1)', False),
        ("/* insert */ select 'a; drop' from a for no key update -- set", False),
        ("WITH a AS (SELECT 1) SELECT * FROM a;", False),
        ('ROLLBACK TO SAVEPOINT "s1"', False),
        ("-- select\nupdate a set b = 1", True),
        ("WITH a AS (UPDATE b SET c = 1 RETURNING c) SELECT * FROM a", True),
        ("WITH a AS (SELECT 1) DELETE FROM b", True),
        ("SELECT * INTO b FROM a", True),
        ("SELECT 1; TRUNCATE a", True),
        ("CALL ship()", True),
    ],
)
def test_writes_are_told_from_reads(sql, writes):
    assert is_write(sql) is writes
