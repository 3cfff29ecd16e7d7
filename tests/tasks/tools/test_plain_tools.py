"""Tools that were written with no thought of Holdover."""

import asyncio
import sqlite3
import threading
import uuid
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, tool
from langgraph.func import task
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field

from tests.support.teller import Planned
from tests.tasks.graphs.shapes import by_hand, chain, output, use


def decorated(effect):
    @tool
    def mail(to: str) -> str:
        """Send a mail."""
        return effect(to)

    return mail


def coroutine(effect):
    @tool
    async def mail(to: str) -> str:
        """Send a mail."""
        return effect(to)

    return mail


def subclassed(effect):
    class Mail(BaseTool):
        name: str = "mail"
        description: str = "Send a mail."

        def _run(self, to: str, run_manager=None) -> str:
            run_manager.get_child()
            return effect(to)

    return Mail()


def single_input(effect):
    return Tool("mail", lambda to: effect(to), "Send a mail.")


def json_schema(effect):
    schema = {"type": "object", "properties": {"to": {"type": "string"}}}
    return StructuredTool(name="mail", description="Mail.", args_schema=schema, func=effect)


@pytest.fixture
def effect(sent):
    def effect(to):
        sent.append(to)
        return f"mailed {to}"

    return effect


def after_a_question(project, deploy, start, node, **settings):
    """The output of a node that asks once, and so runs twice."""
    deploy(chain(node), **settings)
    start()
    assert project.question().request_type == "interrupt"
    project.stop_host()
    project.answer(value="yes")
    return output(project)["log"]


@pytest.mark.parametrize("make", [decorated, coroutine, subclassed, single_input, json_schema])
def test_any_kind_of_tool_runs_once_and_takes_an_edit(project, deploy, start, make, effect, sent):
    mail = make(effect)

    async def node(state):
        return {"log": [await mail.ainvoke({"to": "a"}), interrupt("Done?")]}

    deploy(chain(node), local_tools={"mail": {"approval": True}})
    start()
    (argument,) = project.question().arguments
    project.answer(**{argument: "b"})
    assert project.question().request_type == "interrupt"
    project.answer(value="yes")
    assert (output(project)["log"], sent) == (["mailed b", "yes"], ["b"])


@pytest.mark.parametrize("config", [None, {"configurable": {"k": 1}}, {"metadata": {"k": 1}}])
def test_a_config_of_the_callers_own_hides_no_call(project, deploy, start, config, effect, sent):
    mail = decorated(effect)

    def node(state):
        return {"log": [mail.invoke("a", config), mail.run("a"), interrupt("Done?")]}

    assert after_a_question(project, deploy, start, node) == ["mailed a", "mailed a", "yes"]
    assert sent == ["a", "a"]


def test_a_default_that_is_new_each_time_makes_no_new_call(project, deploy, start, effect, sent):
    class Order(BaseModel):
        number: str = Field(default_factory=lambda: uuid.uuid4().hex)

    @tool
    def place(order: Order, tags: set[str], client: object) -> str:
        """Place an order."""
        return effect(order.number)

    def node(state):
        placed = place.invoke({"order": {}, "tags": {"x", "y"}, "client": object()})
        return {"log": [placed, interrupt("Done?")]}

    log = after_a_question(project, deploy, start, node)
    assert [log[0]] == [f"mailed {number}" for number in sent]


def test_a_sync_tool_runs_on_its_callers_thread(project, deploy, start):
    def node(state):
        database = sqlite3.connect(":memory:")

        @tool
        def count() -> int:
            """Count."""
            return database.execute("SELECT 7").fetchone()[0]

        return {"log": [count.invoke({})]}

    deploy(chain(node))
    start()
    assert output(project) == {"log": [7]}


def test_an_async_tool_runs_on_its_callers_loop(project, deploy, start):
    @tool
    async def which() -> int:
        """Name the loop."""
        return id(asyncio.get_running_loop())

    async def compare():
        return await which.ainvoke({}) == id(asyncio.get_running_loop())

    def node(state):
        return {"log": [asyncio.run(compare())]}

    deploy(chain(node))
    start()
    assert output(project) == {"log": [True]}


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # pytest undoes the worker's filter.
def test_commands_and_artifacts_are_replayed_beside_a_tool_that_asks(project, deploy, effect, sent):
    @tool
    def steer(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Steer."""
        return Command(update={"messages": [ToolMessage(effect("a"), tool_call_id=call_id)]})

    @tool(response_format="content_and_artifact")
    def chart() -> tuple[str, object]:
        """Draw."""
        return effect("b"), {"points": (1, 2)}

    @tool
    def ask(runtime: ToolRuntime) -> str:
        """Ask."""
        return interrupt("Colour?")

    deploy(by_hand(steer, chart, ask))
    project.submit([use("steer"), use("chart"), use("ask")])
    project.question()
    project.answer(value="green")
    assert sorted(project.text().split("; ")) == ["green", "mailed a", "mailed b"]
    assert sorted(sent) == ["a", "b"]


class Response:
    def __init__(self):
        self.status_code, self.lock = 201, threading.Lock()

    def json(self):
        return "fresh"


@pytest.fixture
def post(sent):
    @tool
    def post() -> Response:
        """Post."""
        sent.append("post")
        return Response()

    return post


def test_an_object_that_cannot_be_stored_keeps_its_attributes(project, deploy, start, post, sent):
    def node(state):
        response = post.invoke({})
        return {"log": [interrupt("Done?"), response.status_code]}

    assert (after_a_question(project, deploy, start, node), sent) == (["yes", 201], ["post"])


@pytest.mark.parametrize("read_only", [False, True])
def test_the_rest_of_it_is_had_only_from_a_read(project, deploy, start, post, sent, read_only):
    def node(state):
        response = post.invoke({})
        return {"log": [response.json(), interrupt("Done?")]}

    deploy(chain(node), local_tools={"post": {"read_only": read_only}})
    start()
    project.question()
    project.answer(value="yes")
    if read_only:
        assert output(project) == {"log": ["fresh", "yes"]}
    else:
        assert ("could not be stored" in project.error(), sent) == (True, ["post"])


def test_what_a_finished_tool_did_inside_is_not_taken_for_the_nodes(
    project, deploy, start, effect, sent
):
    mail = decorated(effect)

    @task
    def copy(to):
        return mail.invoke({"to": to})

    def inner(state):
        return {"log": [mail.invoke({"to": "sub"})]}

    subgraph = chain(inner).compile()

    @tool
    def notify() -> str:
        """Notify."""
        subgraph.invoke({"log": []})
        copy("task").result()
        return mail.invoke({"to": "a"})

    def node(state):
        notify.invoke({})
        interrupt("Again?")
        subgraph.invoke({"log": []})
        return {"log": [mail.invoke({"to": "a"}), copy("task").result()]}

    after_a_question(project, deploy, start, node)
    assert sent == ["sub", "task", "a", "sub", "a", "task"]


def test_a_tool_that_swallows_its_question_is_entered_again(project, deploy, effect, sent):
    mail = decorated(effect)

    @tool
    def careful() -> str:
        """Mail, and ask."""
        try:
            return f"{mail.invoke({'to': 'a'})}, {interrupt('And?')}"
        except Exception:
            return "no answer"

    deploy(create_agent(Planned(), [careful]))
    project.submit(use("careful"))
    project.question()
    project.answer(value="more")
    assert (project.text(), sent) == ("mailed a, more", ["a"])


def refuse_all(call):
    return False


@pytest.mark.parametrize("checkpointer", [None, False])
def test_authorize_is_asked_at_any_place(project, deploy, start, effect, sent, checkpointer):
    mail = decorated(effect)

    def inner(state):
        return {"log": [mail.invoke({"to": "a"})]}

    subgraph = chain(inner).compile(checkpointer=checkpointer)

    def node(state):
        return subgraph.invoke(state)

    deploy(chain(node))
    project.settings["authorize"] = f"{__name__}:refuse_all"
    start()
    assert ("does not allow this call of mail" in project.error(), sent) == (True, [])


def test_a_secret_among_its_arguments_is_not_shown(project, deploy, start, monkeypatch, effect):
    monkeypatch.setenv("RELAY_KEY", "made-up-secret")
    mail = decorated(effect)

    def node(state, config):
        return {"log": [len(mail.invoke({"to": config["configurable"]["key"]}))]}

    deploy(chain(node), context={"key": "${RELAY_KEY}"}, local_tools={"*": {"approval": True}})
    start()
    assert project.question().arguments == {"to": "${RELAY_KEY}"}
    project.answer()
    assert output(project) == {"log": [len("mailed made-up-secret")]}


def test_an_async_node_may_block_on_a_batch(project, deploy, start, effect):
    mail = decorated(effect)

    async def node(state):
        # The timeout only keeps a deadlock from hanging the tests.
        batch = ContextThreadPoolExecutor().submit(mail.batch, ["a", "b"])
        return {"log": batch.result(30)}

    deploy(chain(node))
    start()
    assert output(project) == {"log": ["mailed a", "mailed b"]}


def test_a_read_that_is_run_again_keeps_the_approvers_edit(project, deploy, start, sent):
    @tool
    def read(table: str) -> object:
        """Read."""
        sent.append(table)
        return threading.Lock()

    def node(state):
        read.invoke("salaries")
        interrupt("Done?")

    deploy(chain(node), local_tools={"read": {"read_only": True, "approval": True}})
    start()
    for answer in ({"table": "public"}, {"value": "yes"}):
        project.question()
        project.answer(**answer)
    assert (project.run().status, sent) == ("completed", ["public", "public"])


class Unprintable:
    def __repr__(self):
        raise RuntimeError("detached")


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize("make", [cycle, lambda: iter("ab")])
def test_any_object_may_go_in_and_come_out(project, deploy, start, make):
    @tool
    def echo(value: object, other: int) -> object:
        """Echo."""
        return [value, Unprintable()]

    def node(state):
        value = make()
        return {"log": [echo.invoke({"value": value, "other": 1})[0] is value]}

    deploy(chain(node))
    start()
    assert output(project) == {"log": [True]}
