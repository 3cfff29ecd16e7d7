"""Signals through each door, and what the commands and pages show of a job that waits."""

import asyncio
import json
import re

import httpx2
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine

import holdover
from holdover import AsyncClient, Client, Conflict, InvalidInput, NotFound, Status, Unavailable
from holdover.input_checks import MAX_INPUT_BYTES
from holdover.ledger import descendants
from holdover.ledger.fleet import outcomes
from holdover.telemetry import trace_export
from tests.support.processes import until
from tests.support.project import call
from tests.tasks import conftest
from tests.tasks.waits.test_waits import chain, log, waits

deploy = conftest.deploy


@pytest.fixture
def listening(project, deploy, monkeypatch):
    def listen(_):
        return {"log": [holdover.wait_for("<reply>", "1h")]}

    deploy(chain(listen))
    monkeypatch.chdir(project.folder)
    project.client.submit("teller", input={"log": []}, operation_id="job", user="ann")
    waits(project)


@pytest.fixture
def family(project, deploy, monkeypatch):
    """The job has one child, whose own two children need an approval each."""
    project.server["tools"] = {"freeze": {"approval": True}}
    project.settings["agents"]["helper"] = dict(project.agent)

    def delegate(state):
        if state["log"]:
            plan = project.plan(call("freeze", account="a"))
            children = [holdover.start("helper", plan) for _ in range(2)]
        else:
            children = [holdover.start("teller", input={"log": ["below"]})]
        return {"log": [each.status for each in holdover.join(children)]}

    deploy(chain(delegate))
    monkeypatch.chdir(project.folder)

    def start():
        project.client.submit("teller", input={"log": []}, operation_id="job")
        (child,) = (each.operation_id for each in waits(project))
        waits(project, child)
        return child, *(each.operation_id for each in project.client.list(parent=child)[::-1])

    return start


def test_the_commands_show_a_wait_and_end_it(project, listening, run):
    assert "Waits for  the signal <reply>, until 2" in run("status", "job").out
    assert "the signal <reply>" in run("list", "--status", "waiting").out
    assert "waits for the signal <reply>" in run("history", "job").out
    assert "It waits for the signal <reply>" in run("transcript", "job").out
    found = project.client.backend.database.read(outcomes.of_tasks, {"task": "job"})
    assert found["task"].word == "waiting"
    with pytest.raises(TimeoutError):
        project.client.wait("job", timeout=0)

    assert "not valid JSON" in run("signal", "job", "<reply>", "--data", "yes").refusal
    assert "'job'" in run("signal", "job", "<reply>", "--user", "eve").refusal
    for data in ("false", "1"):
        assert run("signal", "job", "<reply>", "--data", data, "--id", "once").code == 0
    assert (log(project), len(project.events("signalled"))) == ([False], 1)
    assert "Took the signal <reply>\nData       false" in run("transcript", "job").out
    assert "takes no signal" in run("signal", "job", "<reply>").refusal


def test_both_clients_refuse_a_bad_signal_and_a_lost_response_sends_one(
    project, listening, web, monkeypatch
):
    with Client(web.start().url, api_key=web.key("ann")) as remote:
        for client in (project.client, remote):
            for name, data, key, words in [
                ("", None, None, "signal's name"),
                ("a", None, "x\n", "signal's key"),
                ("a", float("nan"), None, "plain JSON"),
                ("a", "x" * (MAX_INPUT_BYTES + 1), None, "over 10 MiB"),
            ]:
                with pytest.raises(InvalidInput, match=words):
                    client.signal("job", name, data, key=key)
            with pytest.raises(NotFound):
                client.signal("nope", "a")
        request = httpx2.Client.request

        def lose_the_response(*args, **kwargs):
            request(*args, **kwargs)
            raise httpx2.ReadError("lost")

        with monkeypatch.context() as patch:
            patch.setattr(httpx2.Client, "request", lose_the_response)
            with pytest.raises(Unavailable, match="key=sig_") as lost:
                remote.signal("job", "<reply>", ["<b>"])
        assert remote.signal("job", "<reply>", ["<b>"], key=lost.value.key).status is Status.QUEUED
        assert (log(project), len(project.events("signalled"))) == ([["<b>"]], 1)
        with pytest.raises(Conflict):
            remote.signal("job", "<reply>")
    page = web.browser("ann").get("/operation?id=job").text
    assert (page.count("Took the signal &lt;reply&gt;"), "<b>" in page) == (1, False)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_signal_is_sent_only_if_the_callers_transaction_commits(
    project, on_servers, listening, is_async
):
    url = project.client.backend.database.engine.url

    def send(data, ending):
        engine = create_engine(url)
        with engine.connect() as connection:
            project.client.signal("job", "<reply>", data, connection=connection)
            assert project.client.status("job").status is Status.SUSPENDED
            getattr(connection, ending)()
        engine.dispose()

    async def send_async(data, ending):
        engine = create_async_engine(url)
        async with engine.connect() as connection, AsyncClient(project.config()) as client:
            await client.signal("job", "<reply>", data, connection=connection)
            await getattr(connection, ending)()
        await engine.dispose()

    for ending in ("rollback", "commit"):
        asyncio.run(send_async(ending, ending)) if is_async else send(ending, ending)
    assert log(project) == ["commit"]


def test_waiting_for_a_job_puts_its_descendants_questions(project, family, run, on_terminal):
    child, first, second = family()
    command = ("submit", "teller", "--input", '{"log": []}', "--id", "job", "--wait")
    question = project.question(first)
    shown = run(*command)
    assert (shown.code, question.question_id in shown.out) == (3, True)
    assert [q["operation_id"] for q in json.loads(run(*command, "--json").out)["questions"]] == [
        first
    ]

    terminal = on_terminal(*command)
    for name in (first, second):
        terminal.expect(project.question(name).question_id if name == second else "freeze")
        terminal.reply("decline", "accept")
        until(lambda name=name: not project.client.status(name).questions)
        project.text(name)
    project.run(child)
    assert (log(project), terminal.wait()) == (["completed"], 0)


def test_a_family_is_shown_as_a_live_tree_within_bounds(project, either_stack, family, web, run):
    child, first, second = family()
    assert f"Parent     {child}" in run("status", first).out
    browser = web.start().browser(role="operator")
    page = browser.get("/operation?id=job").text
    assert all(f">{name}</a>" in page for name in (child, first, second))
    version = {"holdover-version": re.search(r'data-version="(\w+)"', page)[1]}
    assert browser.get("/operation?id=job", headers=version).status_code == 204
    project.question(first)
    assert "Needs an answer" in browser.get("/operation?id=job", headers=version).text

    listed = browser.get("/operations", params={"parent": "job"}).text
    assert (child in listed, first in listed, "All that match" in listed) == (True, False, False)
    with Client(web.url, api_key=web.key(role="operator")) as remote:
        assert [each.operation_id for each in remote.list(parent=child)] == [second, first]
    assert project.client.list(parent=child, user="eve") == []
    for most, below in ((1, []), (2, [first]), (3, [first, second])):
        (only,), has_more = project.client.backend.database.read(descendants.tree, "job", most)
        assert [each.operation_id for each in only.children] == below
        assert (has_more, only.has_more) == (False, most < 3)


def test_a_family_has_one_trace_which_says_what_an_attempt_waits_for(project, family, monkeypatch):
    provider, spans = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace_export, "provider", lambda: provider)
    project.question(family()[1])
    attempts = [each for each in spans.get_finished_spans() if each.name.startswith("attempt")]
    assert len({each.context.trace_id for each in attempts}) == 1
    assert [
        (each.attributes["holdover.outcome"], each.attributes["holdover.waiting_for"])
        for each in attempts
    ] == [("waiting", "child"), ("waiting", "child"), ("parked", "question")]
