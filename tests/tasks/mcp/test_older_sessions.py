"""An older server's session has state, which belongs to one thread and one user."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from holdover import Status
from holdover.tasks.agents import building
from holdover.tasks.mcp import older_sessions
from tests.support.processes import until
from tests.support.project import call
from tests.support.teller import Planned
from tests.tasks.mcp.quirky import error

pytestmark = pytest.mark.usefixtures("quirks")

WRITE, READ = call("write", note="mine"), call("read")


def last_result(project, id, *turns, **options):
    project.submit(*turns, id=id, **options)
    return project.text(id).split("; ")[-1]


def test_a_session_goes_to_its_thread_and_to_no_other_job(project):
    last_result(project, "first", WRITE, thread="chat", user="ann")
    last_result(project, "loose", WRITE, user="ann")
    assert last_result(project, "stranger", READ, user="ann") == "nothing"
    assert last_result(project, "second", READ, thread="chat", user="ann") == "mine"


def test_a_program_that_cannot_run_twice_serves_one_thread_after_another(
    project, quirks, monkeypatch
):
    monkeypatch.setattr("holdover.tasks.mcp.server.LIST_AGAIN_AFTER_SECONDS", 0)
    monkeypatch.setattr(building, "_CHECK_AGAIN_AFTER_SECONDS", 0)
    quirks(runs_alone=True)
    project.server["max_sessions"] = 1
    project.settings["retry_for_seconds"] = 0.01
    assert last_result(project, "first", WRITE, thread="chat") == "mine"
    assert last_result(project, "second", READ, thread="chat") == "mine"
    assert last_result(project, "stranger", READ) == "nothing"


def test_shared_sessions_go_from_job_to_job(project):
    project.server["sessions"] = "shared"
    last_result(project, "first", WRITE)
    assert last_result(project, "second", READ) == "mine"


def test_a_session_lasts_through_errors_and_serves_parallel_calls(project):
    refused = call("say", reply=error(-32602, "No"))
    failed = call("say", reply={"result": {"isError": True}})
    project.submit(WRITE, refused, failed, [READ, READ, READ])
    assert project.text().split("; ")[-3:] == ["mine"] * 3
    assert project.events("session_replaced") == []


@pytest.mark.parametrize("loss", [None, "no_ping", "ping_fails", "worker", "idle"])
def test_the_job_and_its_model_are_told_of_a_new_session(project, quirks, monkeypatch, loss):
    prompts = []

    class Attentive(Planned):
        async def _agenerate(self, messages, *_, **__):
            prompts.append(messages[0].text)
            return await super()._agenerate(messages)

    monkeypatch.setattr(building, "_load_model", lambda *_: Attentive())
    if loss == "idle":
        monkeypatch.setattr(older_sessions, "KEPT_IDLE_SECONDS", 0)
    del project.agent["factory"]
    project.agent.update(model="openai:none", system_prompt="Be brief.")
    project.server["tools"] = {"read": {"approval": True}}
    project.submit(WRITE, READ)
    project.question()
    if loss == "worker":
        project.stop_host()
    elif loss in ("no_ping", "ping_fails"):
        quirks(ping=error(-32601 if loss == "no_ping" else -32603, "No"))
    project.answer()
    is_lost = loss not in (None, "no_ping")
    assert project.text() == ("mine; nothing" if is_lost else "mine; mine")
    assert project.events("session_replaced") == [{"server": "bank"}] * is_lost
    assert prompts[:2] == ["Be brief."] * 2
    assert prompts[2].startswith("Be brief.")
    assert ("new session" in prompts[2]) == is_lost


def test_a_session_that_its_server_forgets_midway_is_replaced(project, quirky_web):
    project.journal.close("turn-1")
    project.submit(WRITE, READ)
    attempt = project.host.begin("job", "task")
    project.journal.wait_for("turn-1")
    quirky_web.sessions.clear()
    project.journal.open("turn-1")
    attempt.result()
    assert project.text() == "mine; nothing"
    assert len(project.events("session_replaced")) == 1


def test_at_max_sessions_a_job_frees_its_slot_until_one_is_idle(project):
    project.server["max_sessions"] = 1
    project.settings["retry_for_seconds"] = 0.01
    project.journal.close("turn-1")
    project.submit(WRITE, READ, id="holder", thread="chat")
    project.submit(READ)
    holder = project.host.begin("holder", "task")
    project.journal.wait_for("turn-1")
    try:
        assert [project.attempt().status for _ in range(2)] == [Status.QUEUED] * 2
    finally:
        project.journal.open("turn-1")
    holder.result()
    assert (project.text("holder"), project.text()) == ("mine; mine", "nothing")


def test_tools_are_listed_while_every_session_is_in_a_call(project, use, doors, monkeypatch):
    monkeypatch.setattr("holdover.tasks.mcp.server.LIST_AGAIN_AFTER_SECONDS", 0)
    monkeypatch.setattr(building, "_CHECK_AGAIN_AFTER_SECONDS", 0)
    use(url=doors["http"].url, mode="legacy", max_sessions=1)
    project.journal.close("paying")
    project.submit(call("pay", journal=str(project.folder)))
    project.submit(id="lister")
    with ThreadPoolExecutor() as threads:
        paying = threads.submit(project.text)
        try:
            until(lambda: project.journal.read("paying"))
            assert project.run("lister").status is Status.COMPLETED
        finally:
            project.journal.open("paying")
        assert paying.result() == "paid"


def build_blocking(tools):
    write, read, _ = tools

    async def node(state):
        await write.ainvoke({"note": "mine"})
        return {"messages": [AIMessage(" ".join([read.invoke({}), *read.batch([{}, {"n": 1}])]))]}

    return StateGraph(MessagesState).add_node(node).add_edge(START, "node")


def test_code_that_blocks_the_event_loop_gets_its_jobs_session(project):
    project.agent["factory"] = f"{__name__}:build_blocking"
    project.submit()
    assert project.text() == "mine mine mine"
