"""What follows when a local tool raises, hangs or is cut off."""

import asyncio
import threading
import uuid

import httpx2
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import ToolException, tool
from langgraph.types import RetryPolicy, interrupt
from pydantic import BaseModel, Field, ValidationError

import holdover
from holdover import Status
from tests.support.processes import until
from tests.support.teller import Planned
from tests.tasks.graphs.shapes import chain, output, use


class Declined(Exception):
    def __init__(self, card, *, code):
        super().__init__(f"{card} was declined")
        self.code = code


def invalid():
    class Card(BaseModel):
        number: int

    with pytest.raises(ValidationError) as raised:
        Card(number="x")
    return raised.value


def failing(*errors, name="pay"):
    """A tool that raises these in turn, and then works."""
    runs = []

    @tool(name)
    def pay() -> str:
        """Pay."""
        runs.append(1)
        if len(runs) <= len(errors):
            raise errors[len(runs) - 1]
        return "paid"

    return pay, runs


def calling(pay, **options):
    def node(state):
        return {"log": [pay.invoke({})]}

    return chain(node, **options)


def wrapped(cause):
    error = ToolException("Please try again.")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        TimeoutError(),
        ConnectionResetError(),
        httpx2.ReadTimeout("slow"),
        type("SMTPServerDisconnected", (OSError,), {})(),
        wrapped(TimeoutError()),
    ],
)
def test_a_timeout_or_a_lost_connection_is_an_unknown_outcome(project, deploy, error):
    pay, runs = failing(error)
    deploy(create_agent(Planned(), [pay]))
    project.submit(use("pay"))
    question = project.question()
    assert (question.request_type, runs) == ("reconcile", [1])
    assert question.mark_safe.startswith("[agents.teller.local_tools.pay]\nrepeatable = true")
    project.answer("retry")
    assert (project.text(), runs) == ("paid", [1, 1])


@pytest.mark.parametrize(
    "error",
    [Declined("visa", code=51), KeyError("card"), FileNotFoundError(2, "No file", "a"), invalid()],
)
def test_another_exception_is_raised_as_itself_on_a_replay(project, deploy, start, error):
    pay, runs = failing(error)
    seen = []

    def node(state):
        try:
            pay.invoke({})
        except Exception as raised:
            seen.append((type(raised), str(raised).split("[type")[0], getattr(raised, "code", 0)))
        return {"log": [interrupt("Done?")]}

    deploy(chain(node))
    start()
    project.question()
    project.answer(value="yes")
    output(project)
    assert (seen[0][0], seen[1], runs) == (type(error), seen[0], [1])


def test_retry_runs_the_tool_that_failed_the_job_once_more_with_approval(project, deploy, start):
    pay, runs = failing(KeyError("card"))
    deploy(calling(pay))
    start()
    assert "KeyError" in project.error()
    for action in ("decline", "accept"):
        project.client.retry("job")
        assert ("KeyError" in project.question().message, runs) == (True, [1])
        project.answer(action)
        project.run()
    assert (output(project), runs) == ({"log": ["paid"]}, [1, 1])


def test_one_retry_mends_parallel_reads_that_failed_alike(project, deploy):
    both = threading.Barrier(2)
    is_broken = [True]

    @tool
    def look(key: str) -> str:
        """Look."""
        if is_broken:
            both.wait(30)
            until(lambda: key == "a" or project.events("call_returned"))
            raise KeyError(key)
        return key

    deploy(create_agent(Planned(), [look]), local_tools={"look": {"read_only": True}})
    project.submit([use("look", key="a"), use("look", key="b")])
    project.error()
    is_broken.clear()
    project.client.retry("job")
    assert project.text() == "a; b"


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_retry_policy_runs_only_a_repeatable_tool_again(project, deploy, start, repeatable):
    pay, runs = failing(KeyError("a"), KeyError("b"))
    policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=KeyError)
    deploy(calling(pay, retry_policy=policy), local_tools={"pay": {"repeatable": repeatable}})
    start()
    outcome = (project.run().status, len(runs))
    assert outcome == ((Status.COMPLETED, 3) if repeatable else (Status.FAILED, 1))


def test_a_node_cannot_take_a_decline_for_a_result_and_retry_asks_again(project, deploy, start):
    pay, runs = failing()
    pay.handle_tool_error = True
    deploy(calling(pay), local_tools={"pay": {"approvers": ["finance"]}})
    start()
    project.question()
    project.answer("decline")
    assert ("declined" in project.error(), runs) == (True, [])
    project.client.retry("job")
    project.question()
    project.answer()
    assert output(project) == {"log": ["paid"]}


def test_a_nodes_own_timeout_is_final(project, deploy, start):
    def node(state):
        raise TimeoutError("no reply")

    deploy(chain(node))
    start()
    assert "RetryPolicy" in project.error()
    assert project.client.status("job").attempts == 1


def test_an_async_tool_is_cancelled_at_its_timeout(project, deploy):
    cancelled = threading.Event()

    @holdover.tool(timeout_seconds=0.2)
    async def hang() -> str:
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    deploy(create_agent(Planned(), [hang]))
    project.submit(use("hang"))
    assert project.question().request_type == "reconcile"
    assert cancelled.wait(30)


@pytest.fixture
def stuck():
    entered, release = threading.Event(), threading.Event()

    @tool
    def hang() -> str:
        """Wait."""
        entered.set()
        release.wait(60)
        return "at last"

    yield hang, entered, release
    release.set()


def test_a_sync_tool_that_outlasts_its_timeout_reports_late(project, deploy, stuck):
    hang, _, release = stuck
    deploy(create_agent(Planned(), [hang]), local_tools={"hang": {"timeout_seconds": 0.2}})
    project.submit(use("hang"))
    assert project.question().request_type == "reconcile"
    release.set()
    until(lambda: not project.client.status("job").questions)
    assert project.text() == "at last"


def test_a_cancel_frees_the_slot_of_a_tool_with_no_timeout(project, deploy, stuck):
    hang, entered, release = stuck
    deploy(create_agent(Planned(), [hang]))
    project.settings["lease_seconds"] = 1
    project.submit(use("hang"))
    attempt = project.host.begin("job", "task")
    assert entered.wait(30)
    project.client.cancel("job")
    assert attempt.result(20) == "lease lost or cancelled"
    assert [call.tool for call in project.client.status("job").unknown_calls] == ["hang"]
    release.set()
    until(lambda: not project.client.status("job").unknown_calls)


def test_a_call_that_its_node_gave_up_on_is_not_repeated_unasked(project, deploy, start):
    runs = []

    @tool
    async def pay() -> str:
        """Pay."""
        runs.append(1)
        await asyncio.Event().wait()

    async def node(state):
        first = asyncio.ensure_future(pay.ainvoke({}))
        while not runs and not first.done():
            await asyncio.sleep(0.01)
        first.cancel()
        await asyncio.wait([first])
        return {"log": [await pay.ainvoke({})]}

    deploy(chain(node))
    project.settings["shutdown_seconds"] = 0.1
    start()
    assert (project.question().request_type, runs) == ("approval", [1])


@pytest.mark.parametrize("is_async", [False, True])
def test_nor_is_one_that_succeeded_after_its_node_gave_up(project, deploy, start, is_async):
    runs, release = [], threading.Event()

    def pay():
        runs.append(1)
        return release.wait(30)

    async def apay():
        return await asyncio.to_thread(pay)

    made = tool("pay", description="Pay.")(apay if is_async else pay)

    async def node(state):
        first = asyncio.ensure_future(made.ainvoke({}))
        await asyncio.to_thread(until, lambda: runs)
        first.cancel()
        await asyncio.wait([first])
        release.set()
        await asyncio.to_thread(until, lambda: project.events("call_returned"))
        return {"log": [await made.ainvoke({})]}

    deploy(chain(node))
    start()
    assert (project.question().request_type, runs) == ("approval", [1])


def test_a_new_default_does_not_hide_that_a_failed_call_is_repeated(project, deploy):
    @tool
    def pay(reference: str = Field(default_factory=lambda: uuid.uuid4().hex)) -> str:
        """Pay."""
        raise ToolException("502")

    pay.handle_tool_error = True
    deploy(create_agent(Planned(), [pay]))
    project.submit(use("pay"), use("pay"))
    assert project.question().request_type == "approval"


def test_a_reads_lost_connection_reaches_its_fallback(project, deploy, start):
    down, _ = failing(ConnectionRefusedError())
    backup, _ = failing(name="backup")
    deploy(calling(down.with_fallbacks([backup])), local_tools={"pay": {"read_only": True}})
    start()
    assert project.attempt().result.output == {"log": ["paid"]}


def test_a_read_that_stays_down_backs_the_job_off_until_it_gives_up(project, deploy, start):
    down, runs = failing(*(type("ReadTimeout", (OSError,), {})() for _ in range(9)))
    deploy(calling(down), local_tools={"pay": {"read_only": True}}, retry_for_seconds=0.5)
    start()
    assert ("Gave up" in project.error(), runs) == (True, [1, 1])


def test_a_secret_in_an_exception_does_not_reach_the_model(project, deploy, monkeypatch):
    monkeypatch.setenv("RELAY_KEY", "made-up-secret")
    pay, _ = failing(ValueError("401 for /pay?key=made-up-secret"))
    graph = create_agent(Planned(), [pay], middleware=[ToolRetryMiddleware(max_retries=0)])
    deploy(graph, context={"key": "${RELAY_KEY}"})
    project.submit(use("pay"))
    assert "key=${RELAY_KEY}" in project.text()
