"""Every release must finish what release 0.1.0 has left in a ledger.

If this fails, fix the code or add a migration. Do not make the stored ledger anew.
"""

import contextlib
import shutil
from pathlib import Path

import pytest

from holdover import Client
from holdover.config import load_config
from holdover.errors import Conflict
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from tests.stored import dumps

FOUND = {
    "pruned": "completed",
    "completed": "completed",
    "failed": "failed",
    "interrupt": "interrupt",
    "form": "form",
    "approval": "approval",
    "reconcile": "reconcile",
    "thread-1": "completed",
    "thread-2": "approval",
    "thread-3": "queued",
    "reading": "running",
    "sending": "running",
    "queued": "queued",
}
RESULTS = {
    "completed": "charged completed",
    "failed": "charged failed: yes",
    "interrupt": "charged interrupt: yes",
    "form": "charged form, booked 2 for form",
    "approval": "charged approval, refunded approval",
    "reconcile": "charged reconcile, it went",
    "thread-2": "charged thread-1, refunded thread-2",
    "thread-3": "charged thread-1, refunded thread-2, charged thread-3",
    "reading": "charged reading, saw reading",
    "sending": "charged sending, it went",
    "queued": "charged queued",
    "new": "charged new",
    "fork": "charged completed",
}
EFFECTS = [
    *(f"charged {job}" for job in [*FOUND, "new"] if job != "thread-2"),
    *("booked 2 for form", "refunded approval", "refunded thread-2"),
    *("shipped reconcile", "shipped sending"),
]
ANSWERS = {
    "interrupt": ("accept", {"value": "yes"}),
    "form": ("accept", {"seats": 2}),
    "approval": ("accept", {}),
    "reconcile": ("done", {"result": "it went"}),
}


def test_a_stored_ledger_is_finished_with_no_effect_repeated(database_url, tmp_path, monkeypatch):
    stored = Path(__file__).with_name("0001")
    monkeypatch.setenv("STORED_DATABASE", database_url)
    dumps.load(stored, database_url)
    dumps.copy_project(stored, tmp_path)
    shutil.copy(stored / "effects.txt", tmp_path)
    config = load_config(tmp_path / "holdover.toml")
    with contextlib.closing(Database(config)) as database:
        schema.migrate(database)

    with Client(config) as client:

        def submit(job, tools="charge"):
            return client.submit("clerk", f"{job} {tools}", operation_id=job, user="ann")

        def answer(question):
            client.answer(question.question_id, *ANSWERS[question.request_type])

        found = {
            each.operation_id: each.questions[0].request_type if each.questions else each.status
            for each in client.list()
        }
        assert found == FOUND
        assert submit("completed").result.text == "charged completed"
        assert submit("pruned").pruned_at
        with pytest.raises(Conflict):
            submit("completed", "refund")
        calls = [each for each in client.transcript("completed") if each.kind == "call"]
        assert [each.result for each in calls] == ["charged completed"]
        assert all(client.transcript(job) for job in FOUND)
        client.fork("completed", new_id="fork")
        for question in client.questions():
            answer(question)
        client.retry("failed")
        submit("new")

        worker = dumps.start_worker(tmp_path, "today")
        try:
            # The answers that were given to the stored questions must do: only these two ask.
            for job, request_type in (("failed", "interrupt"), ("sending", "reconcile")):
                (question,) = client.wait(job, timeout=90).questions
                assert question.request_type == request_type
                answer(question)
            ended = {job: client.wait(job, timeout=90) for job in RESULTS}
        finally:
            worker.kill()
            print(worker.output)
    assert {
        job: each.result.text if each.result else each for job, each in ended.items()
    } == RESULTS
    assert sorted((tmp_path / "effects.txt").read_text().splitlines()) == sorted(EFFECTS)


def test_jobs_that_were_parked_before_plain_tools_were_calls_finish(tmp_path, monkeypatch):
    stored, url = Path(__file__).with_name("0001-tools"), f"sqlite:///{tmp_path / 'ledger.db'}"
    monkeypatch.setenv("STORED_DATABASE", url)
    dumps.load(stored.with_name("0001"), url, rows=stored)
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    config = load_config(tmp_path / "holdover.toml")
    with contextlib.closing(Database(config)) as database:
        schema.migrate(database)
    with Client(config) as client:
        for question in client.questions():
            client.answer(question.question_id, "accept", {"value": "yes"})
        worker = dumps.start_worker(tmp_path, "today")
        try:
            ended = {job: client.wait(job, timeout=90) for job in config.agents}
        finally:
            worker.kill()
    results = {job: each.result or each for job, each in ended.items()}
    assert results.pop("by_model").text == "charged 40, yes"
    assert {job: each.output["log"] for job, each in results.items()} == {
        "beside": ["found, charged 40, yes"],
        "inside": ["charged 40, yes"],
        "below": ["charged 40, yes"],
    }
    assert (tmp_path / "effects.txt").read_text() == (stored / "effects.txt").read_text()
