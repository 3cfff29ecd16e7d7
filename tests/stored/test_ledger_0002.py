"""Every release must finish what release 0.2.0 has left in a ledger.

If this fails, fix the code or add a migration. Do not make the stored ledger anew.
"""

import contextlib
import shutil
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from holdover import Client
from holdover.config import load_config
from holdover.errors import Conflict
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from tests.stored import dumps
from tests.support.processes import until

STORED = Path(__file__).with_name("0002")
# What each job waits for, or else its status.
FOUND = {
    "pruned": "completed",
    "completed": "completed",
    "failed": "failed",
    "interrupt": "interrupt",
    "form": "form",
    "thread-1": "completed",
    "thread-2": "approval",
    "thread-3": "queued",
    "large": "interrupt",
    "store": "interrupt",
    "original": "completed",
    "fork": "interrupt",
    "time": "time",
    "signal": "signal",
    "children": "child",
    "task": "task",
    "reconcile": "reconcile",
    "reading": "running",
    "sending": "running",
    "queued": "queued",
}
BOOK = "".join({300: "An edit.\n", 700: "Another.\n"}.get(n, f"Line {n}.\n") for n in range(1000))
NOTES = (
    "{'counts': Counter({'a': 2, 'b': 1}), 'pair': (1, 2), 'set': {3}, "
    "'day': datetime.date(2027, 1, 2)}"
)
RESULTS = {
    "completed": "charged completed",
    # An "old draft" is the reply that the ledger has kept. Today's model would give a new one.
    "failed": "old draft, mailed failed before, ink, mailed failed after",
    "interrupt": "old draft, mailed interrupt before, ink, mailed interrupt after",
    "form": "booked 2 for form",
    "thread-2": "charged thread-1, refunded thread-2",
    "thread-3": "charged thread-1, refunded thread-2, charged thread-3",
    "large": f"ink, {zlib.crc32(BOOK.encode())}, {NOTES}",
    # The third item has expired.
    "store": "ink tea, blue ink",
    "fork": "old draft, mailed original before, ink, mailed original after",
    "time": "mailed time, woke",
    "signal": "mailed signal, taken, today, kept",
    "children": "charged elder, charged younger, refunded younger",
    "task": "rendered task",
    "reconcile": "charged reconcile, it went",
    "reading": "charged reading, saw reading",
    "sending": "charged sending, it went",
    "queued": "charged queued",
    "new-fork": "charged completed",
}
NEW_EFFECTS = [
    *("mailed failed after", "mailed interrupt after", "mailed chat-4", "booked 2 for form"),
    *("refunded thread-2", "charged thread-3", "refunded younger", "charged queued"),
]
ANSWERS = {
    "interrupt": ("accept", {"value": "ink"}),
    "form": ("accept", {"seats": 2}),
    "approval": ("accept", {}),
    "reconcile": ("done", {"result": "it went"}),
}


def test_each_schema_but_the_newest_has_a_stored_ledger_and_its_test():
    """The newest may change until it is released, and gets them then."""
    for revision in schema.REVISIONS[:-1]:
        assert (STORED.with_name(revision) / "ledger.jsonl").exists()
        assert STORED.with_name(f"test_ledger_{revision}.py").exists()


def test_a_stored_ledger_is_finished_with_no_effect_repeated(database_url, tmp_path, monkeypatch):
    dumps.load(STORED, database_url)
    dumps.copy_project(STORED, tmp_path)
    shutil.copy(STORED / "effects.txt", tmp_path)
    with contextlib.ExitStack() as exits:

        def keep(process):
            exits.callback(lambda: print(process.output))
            exits.callback(process.kill)

        monkeypatch.setenv("STORED_STUDIO", dumps.start_studio(tmp_path, exits))
        monkeypatch.setenv("STORED_DATABASE", database_url)
        config = load_config(tmp_path / "holdover.toml")
        with contextlib.closing(Database(config)) as database:
            schema.migrate(database)
        serve, port = dumps.start_serve(tmp_path)
        keep(serve)
        client = exits.enter_context(Client(config))
        key = (STORED / "key.txt").read_text().strip()
        sdk = get_sync_client(url=f"http://127.0.0.1:{port}", api_key=key, timeout=90)
        exits.enter_context(sdk)

        check_what_jobs_show(client)
        serve.wait_for_port(port)
        thread, assistant = check_what_the_agent_server_shows(sdk)
        keep(dumps.start_worker(tmp_path, "today"))
        finish_jobs(client)
        continue_chat(sdk, thread, assistant)

    # The cron ticks as often as a minute begins, so its effects cannot be counted.
    effects = [each for each in lines_of(tmp_path / "effects.txt") if each != "mailed tick"]
    assert sorted(effects) == sorted({*lines_of(STORED / "effects.txt"), *NEW_EFFECTS})


def lines_of(file):
    return file.read_text().splitlines()


def standing_of(operation):
    if operation.questions:
        return operation.questions[0].request_type
    return operation.waiting_for[0].kind if operation.waiting_for else operation.status


def check_what_jobs_show(client):
    def submit(job, tools):
        return client.submit("clerk", f"{job} {tools}", operation_id=job, user="ann")

    def calls_of(job):
        calls = [each for each in client.transcript(job) if each.kind == "call"]
        return [(each.result, each.inherited_from) for each in calls]

    jobs = {each.operation_id: each for each in client.list(user="ann") if not each.parent}
    assert {job: standing_of(each) for job, each in jobs.items()} == FOUND
    assert all(client.transcript(job) and client.history(job) for job in FOUND if job != "pruned")
    assert submit("pruned", "charge").pruned_at
    assert submit("form", "book").questions == jobs["form"].questions
    with pytest.raises(Conflict):
        submit("form", "refund")

    labelled = client.list(labels={"batch": "first"})
    assert [each.operation_id for each in labelled] == ["thread-2", "completed"]
    assert "The reviewer is broken." in client.status("failed").error.traceback
    assert calls_of("interrupt") == [("mailed interrupt before", None)]
    assert calls_of("fork") == [("mailed original before", "original")]
    assert (jobs["fork"].forked_from, jobs["fork"].forked_before) == ("original", 0)
    assert client.state("large", 2)["text"] == BOOK
    assert "token" in {part.type for part in client.stream("thread-2")}

    younger, elder = client.list(parent="children")
    assert (standing_of(elder), standing_of(younger)) == ("completed", "approval")
    assert [each.operation_id for each in jobs["children"].waiting_for] == [younger.operation_id]
    (wait,) = jobs["signal"].waiting_for
    left = wait.until - datetime.now(UTC)
    assert (wait.name, round(left / timedelta(hours=1))) == ("reply", 3 * 24 - 1)


def check_what_the_agent_server_shows(sdk):
    (thread,) = sdk.threads.search(metadata={"topic": "orders"})
    assert thread["status"] == "interrupted"
    state = sdk.threads.get_state(thread["thread_id"])
    assert texts_of(state["values"]) == [
        *("chat-1", "mailed chat-1, polite", "chat-2", "mailed chat-2, polite", "chat-3")
    ]
    assert [each["value"] for each in state["interrupts"]] == ["Is that right?"]
    runs = sdk.runs.list(thread["thread_id"])
    assert [each["status"] for each in runs] == ["success"] * 3
    assistant = runs[0]["assistant_id"]
    versions = sdk.assistants.get_versions(assistant)
    assert [each["config"]["configurable"]["tone"] for each in versions] == ["polite", "curt"]
    (cron,) = sdk.crons.search(assistant_id=assistant)
    assert (cron["schedule"], texts_of(cron["payload"]["input"])) == ("* * * * *", ["tick"])
    assert sdk.store.get_item(["shelf", "store"], "tea")["value"]["text"] == "green tea"
    return thread["thread_id"], assistant


def finish_jobs(client):
    def answer(question):
        client.answer(question.question_id, *ANSWERS[question.request_type])

    (question,) = client.wait("sending", timeout=90).questions
    assert question.request_type == "reconcile"
    for question in client.questions(user="ann"):
        answer(question)
    for job in ("reconcile", "sending"):
        answer(*client.status(job).questions)
    client.signal("signal", "note", {"text": "a repeat"}, key="kept")
    client.signal("signal", "reply", {"text": "today"})
    client.fork("completed", new_id="new-fork")
    client.retry("failed")
    # The answers that were given to the stored questions must do: only this job asks anew.
    answer(*client.wait("failed", timeout=90).questions)
    ended = {job: client.wait(job, timeout=90) for job in RESULTS}
    texts = {job: each.result.text if each.result else each for job, each in ended.items()}
    assert texts == RESULTS


def continue_chat(sdk, thread, assistant):
    resumed = sdk.runs.wait(thread, assistant, command={"resume": "yes"})
    assert texts_of(resumed)[-1] == "mailed chat-3, yes, polite"
    said = {"messages": [{"type": "human", "content": "chat-4"}]}
    assert texts_of(sdk.runs.wait(thread, assistant, input=said)) == [
        *texts_of(resumed),
        *("chat-4", "mailed chat-4, polite"),
    ]

    def threads_of_the_cron():
        threads = sdk.threads.search(status="idle")
        return [each for each in threads if each["thread_id"] != thread and each["values"]]

    ticked = until(threads_of_the_cron, "the cron's run")[-1]
    assert texts_of(ticked["values"]) == ["tick", "mailed tick, polite"]


def texts_of(values):
    return [each["content"] for each in values["messages"]]
