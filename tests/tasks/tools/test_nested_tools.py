"""Tools that run subgraphs and other tools, when their worker dies."""

import contextlib

import pytest
from deepagents import create_deep_agent
from fastmcp import Client, FastMCP
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool
from langgraph.types import interrupt
from pydantic import BaseModel

from holdover.ledger.calls import recorded
from holdover.tasks.attempt.positions import current_attempt
from holdover.testing import BOUNDARIES, tool_call
from tests.support.teller import Planned
from tests.tasks.graphs.shapes import chain, use


@pytest.mark.parametrize("through_subgraph", [False, True])
@pytest.mark.parametrize("crash_tool", ["mail", "notify"])
def test_after_a_crash_it_is_entered_again_only_if_something_inside_was_unfinished(
    project, deploy, run_agent, mail, sent, through_subgraph, crash_tool
):
    def inner(state):
        return {"log": [mail.invoke({"to": "a"})]}

    subgraph = chain(inner).compile()

    @tool
    def notify() -> str:
        """Notify."""
        (subgraph.invoke if through_subgraph else inner)({"log": []})
        sent.append("own")
        return "notified"

    deploy(create_agent(Planned(), [notify]))
    project.config()
    run = run_agent(
        "teller",
        "Go",
        model=[tool_call("notify"), "Done."],
        crash="after_effect",
        crash_tool=crash_tool,
        answers={"reconcile": "done"},
    )
    assert [question.tool for question in run.questions] == [crash_tool]
    assert (run.operation.result.text, sent) == ("Done.", ["a", "own"])


def test_a_passing_error_of_a_sub_agents_model_only_backs_the_job_off(project, deploy, mail, sent):
    class Flaky(GenericFakeChatModel):
        def _generate(self, *args, **options):
            sent.append("model")
            if sent.count("model") == 1:
                raise ConnectionError("busy")
            return super()._generate(*args, **options)

    model = Flaky(messages=iter(["fine"]))

    def first(state):
        return {"log": [mail.invoke({"to": "a"})]}

    def second(state):
        return {"log": [model.invoke("Hi").text]}

    subgraph = chain(first, second).compile()

    @tool
    async def delegate() -> str:
        """Delegate."""
        return ", ".join((await subgraph.ainvoke({"log": []}))["log"])

    deploy(create_agent(Planned(), [delegate]))
    project.submit(use("delegate"))
    assert (project.text(), sent) == ("mailed a, fine", ["a", "model", "model"])


_OF_A_CALL = BOUNDARIES[:3]


@pytest.mark.parametrize(
    ("boundary", "crash_tool"),
    [
        *[(each, name) for each in _OF_A_CALL for name in ("mail", "pay", "write_file", "task")],
        *[(each, None) for each in BOUNDARIES[3:]],
    ],
)
def test_a_deep_agent_repeats_no_effect_and_loses_no_file(
    project, deploy, run_agent, mail, sent, boundary, crash_tool
):
    @tool
    def pay(eur: int) -> str:
        """Pay."""
        sent.append(eur)
        return "paid"

    cashier = {"name": "cashier", "description": "Pays.", "system_prompt": "Pay.", "tools": [pay]}
    deploy(
        create_deep_agent(Planned(), [mail], subagents=[cashier]),
        local_tools={"pay": {"approval": True}},
    )
    project.config()
    script = [
        [tool_call("write_file", file_path="/plan", content="one"), tool_call("mail", to="a")],
        tool_call("edit_file", file_path="/plan", old_string="one", new_string="one two"),
        tool_call("task", description="Pay", subagent_type="cashier"),
        [tool_call("write_file", file_path="/receipt", content="5"), tool_call("pay", eur=5)],
        "Paid.",
        "Done.",
    ]
    run = run_agent(
        "teller",
        "Go",
        model=script,
        crash=boundary,
        crash_tool=crash_tool,
        answers={"approval": "accept", "reconcile": "done"},
    )
    files = run.operation.result.output["files"]
    assert {path: file["content"] for path, file in files.items()} == {
        "/plan": "one two",
        "/receipt": "5",
    }
    in_doubt = {each.tool for each in run.questions if each.request_type == "reconcile"}
    assert in_doubt <= {"mail", "pay"}
    for name, effect in (("mail", "a"), ("pay", 5)):
        assert sent.count(effect) == 1 or (sent.count(effect) == 0 and name in in_doubt)


class Items(BaseModel):
    log: list


@pytest.mark.filterwarnings("ignore:This API is in beta")
@pytest.mark.parametrize("by_a_tool", [False, True])
def test_a_timeout_in_a_sub_agent_repeats_no_effect(project, deploy, sent, by_a_tool):
    @tool
    def pay() -> str:
        """Pay."""
        sent.append("pay")
        raise TimeoutError

    def inner(state):
        return pay.invoke({}) if by_a_tool else pay.func()

    subgraph = chain(inner, state=Items).compile(checkpointer=False if by_a_tool else None)
    deploy(create_agent(Planned(), [subgraph.as_tool(name="sub")]))
    project.submit(use("sub", log=[]))
    assert (project.run().status, sent) == ("waiting_for_input" if by_a_tool else "failed", ["pay"])


def test_an_unrecorded_call_waits_for_a_lapsed_lease_to_be_renewed(project, deploy, mail, sent):
    project.settings["lease_seconds"] = 3

    def node(state): ...

    def build(config):
        mail.invoke({"to": "a"})
        current_attempt.get().valid_until = 0
        mail.invoke({"to": "b"})
        assert current_attempt.get().holds_lease()
        return chain(node)

    deploy(build, per_job=True)
    project.submit()
    assert (project.run().status, sent) == ("completed", ["a", "b"])


def test_a_tool_that_goes_on_after_a_call_in_it_was_held_up_is_in_doubt(project, deploy, sent):
    def build(tools):
        @tool
        def pay() -> str:
            """Pay."""
            with contextlib.suppress(Exception):
                tools["transfer"].invoke({"to": "a"})
            sent.append("pay")
            return "paid"

        return create_agent(Planned(), [pay])

    deploy(build)
    project.settings["authorize"] = f"{__name__}:busy_for_servers"
    project.submit(use("pay"))
    assert (project.question().request_type, sent) == ("reconcile", ["pay"])


def busy_for_servers(call):
    if call.server:
        raise ConnectionError
    return True


@pytest.mark.filterwarnings("ignore:`langchain.mcp` is in beta")
def test_langchains_own_mcp_adapter_is_recorded_and_its_hints_count(project, deploy, start, sent):
    from langchain.mcp import as_langchain_tool

    shop = FastMCP("shop")

    @shop.tool(annotations={"readOnlyHint": True})
    def look() -> str:
        return "found"

    @shop.tool
    def order() -> str:
        sent.append("order")
        return "ordered"

    async def node(state):
        async with Client(shop) as client:
            tools = {t.name: await as_langchain_tool(t, client) for t in await client.list_tools()}
            for name in ("look", "order"):
                await tools[name].ainvoke({})
        interrupt("Done?")

    deploy(chain(node))
    start()
    project.question()
    project.answer(value="yes")
    assert (project.run().status, sent) == ("completed", ["order"])
    calls = project.client.backend.database.read(recorded.of_operation, "job").values()
    assert {call.name: call.safety.read_only for call in calls} == {"look": True, "order": False}
