"""A `fastmcp-tasks` server answers calls with tasks."""

import asyncio

import pytest
from sqlalchemy import select

from holdover import Status
from holdover.ledger import due_tasks, lifecycle
from holdover.ledger.calls.records import Outcome
from holdover.ledger.sql import tables
from holdover.tasks.mcp.server_tasks import of_state
from holdover.testing import tool_call
from holdover.workers.maintenance.task_watcher import TaskWatcher
from tests.support.processes import until
from tests.support.project import asked, call, completed
from tests.support.task_server import TaskServer


@pytest.fixture(scope="module")
def task_server(tmp_path_factory):
    server = TaskServer(tmp_path_factory.mktemp("tasks"))
    yield server
    server.kill()


@pytest.fixture
def task(project, task_server):
    """Makes a call whose task works until the gate `working` is opened."""
    project.server["url"] = task_server.url
    project.journal.close("working")
    return lambda tool="render", **arguments: call(tool, to=str(project.folder), **arguments)


def park(project, id="job"):
    operation = project.attempt(id)
    assert operation.status is Status.SUSPENDED, operation
    project.journal.wait_for("working")
    return operation


def watched(project):
    rows = select(tables.server_tasks.c.operation_id, tables.server_tasks.c.due_at)
    return dict(project.client.backend.database.read(lambda tx: tx.execute(rows).all()))


def until_looked_after(project, times, id="job"):
    seen = set()
    until(lambda: seen.add(watched(project)[id]) or len(seen) > times)


def test_a_task_goes_through_a_question_and_a_killed_worker(project, task):
    first = project.worker("first")
    project.submit(task("engrave"))
    assert asked(project.wait()).message == "Which name?"
    project.answer(name="Ada")
    project.journal.wait_for("working")
    first.kill()
    project.worker("second")
    until(lambda: project.client.status("job").status is Status.SUSPENDED)
    project.journal.open("working")
    assert completed(project.wait()) == "engraved Ada"
    assert (len(project.journal.read("draft")), project.effects("name")) == (1, [("Ada",)])
    assert len(project.events("call_sent")) == 1


def test_polls_leave_no_history_and_a_cancel_reaches_the_server(project, task, either_stack):
    project.submit(task())
    (wait,) = park(project).waiting_for
    assert (wait.kind, wait.name) == ("task", "bank__render")
    history = project.client.history("job")
    until_looked_after(project, 2)
    assert project.client.history("job") == history
    project.journal.choose("fault", {"method": "tasks/cancel", "status": 503, "times": 1})
    project.client.cancel("job")
    project.journal.wait_for("cancelled")
    until(lambda: not watched(project))
    assert (len(project.journal.read("fault")), project.effects()) == (1, [])


def test_a_failed_poll_backs_off_and_a_failed_task_is_the_tools_error(project, task):
    project.journal.open("working")
    project.journal.choose("fault", {"method": "tasks/get", "status": 502, "times": 1})
    project.submit(task(fails=True))
    assert "out of ink" in project.text()
    assert (len(project.events("backed_off")), len(project.events("call_sent"))) == (1, 1)
    assert watched(project) == {}


def reconcile_as_not_happened(project):
    policy = {"reconcile": "tests.support.hooks:reconcile", "timeout_seconds": 2}
    project.server["tools"] = {"render": policy}
    project.journal.choose("verdict", "not")


@pytest.mark.parametrize("mode", ["auto", "modern"])
def test_a_call_that_may_have_become_a_task_is_not_repeated_on_a_reconcilers_word(
    project, task, mode
):
    reconcile_as_not_happened(project)
    project.server["mode"] = mode
    project.journal.choose("fault", {"status": 502, "times": 1})
    project.submit(task())
    assert (project.question().request_type, len(project.events("call_sent"))) == ("reconcile", 1)


def test_a_lost_task_is_an_unknown_outcome(project, task):
    reconcile_as_not_happened(project)
    project.submit(task())
    park(project)
    gone = {"code": -32602, "message": "Task not found"}
    project.journal.choose("fault", {"method": "tasks/get", "status": 400, "error": gone})
    question = project.question()
    assert (question.request_type, len(project.events("call_sent"))) == ("reconcile", 1)
    assert "no longer knows" in question.message


def test_an_answer_needs_authorizing(project, task):
    project.settings["authorize"] = "tests.support.hooks:authorize"
    project.journal.open("working")
    project.submit(task("engrave"))
    project.question()
    project.journal.choose("allowed", False)
    project.answer(name="Ada")
    assert "does not allow" in project.error()
    assert project.events("answer_sent") == project.journal.read("working") == []
    project.journal.choose("allowed", True)
    project.client.retry("job")
    assert project.text() == "engraved Ada"


def test_a_fork_goes_on_with_the_task_of_the_job_that_it_cancels(project, task):
    project.submit(task())
    park(project)
    project.stop_host()
    project.client.fork("job", new_id="fork")
    assert project.client.backend.database.write(due_tasks.take_due, ["teller"], 10) == []
    park(project, "fork")
    project.journal.open("working")
    assert project.text("fork") == "rendered"
    assert (len(project.journal.read("working")), project.events("call_sent", "fork")) == (1, [])


def test_a_task_is_cancelled_once_no_fork_can_use_it(project, task):
    project.submit(task())
    park(project)
    project.stop_host()
    project.client.fork("job", new_id="fork")
    project.client.cancel("fork")
    assert project.host
    project.journal.wait_for("cancelled")


def test_an_expired_jobs_task_is_cancelled_and_a_retry_learns_that(project, task):
    project.submit(task())
    park(project)
    project.client.backend.database.write(
        lambda tx: lifecycle.expire(tx, tx.operation("job"), "Too late.")
    )
    project.journal.wait_for("cancelled")
    project.client.retry("job")
    assert "was cancelled on its server" in project.text()
    assert (len(project.events("call_sent")), project.effects()) == (1, [])


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        ({}, 5),
        ({"pollIntervalMs": "soon"}, 5),
        ({"pollIntervalMs": 1}, 0.1),
        ({"pollIntervalMs": 10**400}, 300),
        ({"pollIntervalMs": 60_000, "ttlMs": 20_000}, 10),
    ],
)
def test_the_pause_between_polls_is_bounded(given, seconds):
    assert of_state({"status": "working"} | given).body["poll_seconds"] == seconds


@pytest.mark.parametrize("status", ["failed", "cancelled"])
def test_a_task_that_ends_without_a_result_is_an_error(status):
    ending = of_state({"status": status})
    assert (ending.outcome, ending.body["isError"]) == (Outcome.RESULT, True)


def test_a_successor_is_told_that_a_task_may_have_had_its_effect(project, task):
    project.submit(task(), thread="talk")
    park(project)
    project.client.cancel("job")
    project.submit(id="next", thread="talk")
    assert "outcome is unknown" in project.text("next")


def test_a_silent_server_does_not_hold_up_the_tasks_of_another(project, task, monkeypatch):
    request, unanswered = TaskWatcher._request, []

    async def silent_if_mute(watcher, method, due):
        if due.server != "mute":
            return await request(watcher, method, due)
        unanswered.append(due)
        return await asyncio.Future()

    def add_mute_tasks(tx):
        row = tx.execute(select(tables.server_tasks)).one()._asdict()
        for number in range(100, 700):
            mute = {"round": number, "server": "mute", "due_at": tx.now}
            tx.insert(tables.server_tasks, **row | mute)

    monkeypatch.setattr(TaskWatcher, "_request", silent_if_mute)
    project.submit(task())
    park(project)
    project.client.backend.database.write(add_mute_tasks)
    until(lambda: len(unanswered) >= 200)
    project.journal.open("working")
    until(lambda: project.client.status("job").status is not Status.SUSPENDED)
    assert len(unanswered) < 400


def test_run_agent_waits_for_a_task_that_outlasts_the_first_polls(project, task, run_agent):
    project.journal.open("working")
    project.config()
    render = tool_call("bank__render", to=str(project.folder), seconds=1.5)
    run = run_agent("teller", "Go", model=[render, "Done"])
    assert (run.operation.status, project.effects()) == (Status.COMPLETED, [{}])
