"""Where a local tool's policy comes from, and how long an approval holds."""

import time

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, TodoListMiddleware
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.tools import create_retriever_tool, tool
from langchain_core.vectorstores import InMemoryVectorStore

import holdover
from holdover.config import AgentConfig, ServerConfig
from holdover.tasks.tools.policies import target_of
from holdover.workers.checkup import check_up
from tests.support.processes import until
from tests.support.project import call
from tests.support.teller import Planned
from tests.tasks.graphs.shapes import chain, use


@tool
def mail(to: str) -> str:
    """Send a mail."""
    return f"mailed {to}"


def target(made, arguments=None, **tables):
    return target_of(made, "a", AgentConfig(factory="m:f", local_tools=tables), arguments)


def test_the_named_table_beats_the_decorator_which_beats_the_table_for_all():
    declared = holdover.tool(repeatable=True, timeout_seconds=5)(mail.func)
    for_all = {"repeatable": False, "timeout_seconds": 1, "approvers": ["x"]}
    policy = target(declared, **{"*": for_all, "mail": {"timeout_seconds": 9}}).policy
    assert (policy.repeatable, policy.timeout_seconds, policy.approvers) == (True, 9, ["x"])
    assert not target(mail).policy.has_timeout


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({"approvers": ["x"]}, True),
        ({"tools": {"pay": {"approvers": ["x"]}}}, True),
        ({"approvers": ["x"], "tools": {"pay": {"approval": False}}}, False),
        ({"approval": False, "tools": {"pay": {"approvers": ["x"]}}}, True),
        ({}, False),
    ],
)
def test_naming_approvers_switches_approval_on(settings, needed):
    assert ServerConfig(url="http://a", **settings).tool("pay").needs_approval is needed


@pytest.mark.parametrize(
    "metadata",
    [{"readOnlyHint": True}, {"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}],
)
def test_another_adapters_hints_count_unless_the_config_says_otherwise(metadata):
    adapted = mail.model_copy(update={"metadata": metadata})
    assert target(adapted).safety.read_only
    assert not target(adapted, mail={"repeatable": False}).safety.repeatable


@pytest.mark.filterwarnings("ignore:This API is in beta")
def test_retrievers_and_state_tools_are_known_to_be_safe():
    retriever = InMemoryVectorStore(FakeEmbeddings(size=2)).as_retriever()
    known = [
        create_retriever_tool(retriever, "a", "b"),
        retriever.as_tool(name="a", description="b"),
        *TodoListMiddleware().tools,
    ]
    assert all(target(each).safety.read_only for each in known)
    assert not target(mail.model_copy(update={"name": "write_todos"})).safety.read_only


def test_a_file_tool_is_safe_only_for_files_in_the_state(tmp_path):
    disk = FilesystemBackend(tmp_path, virtual_mode=True)
    graph = create_deep_agent(Planned(), backend=CompositeBackend(StateBackend(), {"/disk/": disk}))
    tools = graph.nodes["tools"].bound.tools_by_name
    safe = {
        path: target(tools["edit_file"], {"file_path": path}).safety.read_only
        for path in ("/notes", "/disk/a", "disk/a", "/")
    }
    assert safe == {"/notes": True, "/disk/a": False, "disk/a": False, "/": False}
    assert target(tools["read_file"]).safety.read_only
    assert not target(tools["execute"]).safety.read_only


def test_check_lists_the_tools_that_nodes_use_and_fails_on_a_typo(project, deploy):
    def node(state):
        return {"log": [mail.invoke({"to": "a"})]}

    deploy(chain(node))
    project.client.workers()
    (found,) = [each for each in check_up(project.config()).tools if each.agent]
    assert (found.name, found.after_unknown) == ("mail", "person")
    assert "[agents.teller.local_tools.mail]" in found.mark_safe
    project.agent["local_tools"] = {"mial": {"approval": True}}
    (failed,) = [each for each in check_up(project.config()).findings if not each.ok]
    assert "Did you mean 'mail'" in failed.message


def test_one_review_by_an_approver_approves_one_identical_call(project, deploy):
    def build(tools):
        review = HumanInTheLoopMiddleware({"bank__transfer": True})
        agent = create_agent(Planned(), [tools["transfer"]], middleware=[review])

        async def again(state):
            await tools["transfer"].ainvoke({"to": "a"})

        graph = chain(again, state=agent.builder.state_schema).add_node("agent", agent)
        graph.edges = {("__start__", "agent"), ("agent", "again")}
        return graph

    deploy(build)
    project.server["approvers"] = ["finance"]
    project.submit(call("transfer", to="a"))
    project.question()
    project.answer()
    assert (project.question().request_type, len(project.effects())) == ("approval", 1)


@pytest.mark.parametrize("reviewed", [False, True])
def test_an_approval_lapses_and_is_asked_for_again_with_its_edit(project, deploy, reviewed):
    middleware = [HumanInTheLoopMiddleware({"mail": True})] * reviewed
    deploy(
        create_agent(Planned(), [mail], middleware=middleware),
        local_tools={"mail": {"approval": not reviewed}},
    )
    project.submit(use("mail", to="a"))
    project.question()
    project.answer(to="b")
    project.agent["question_ttl_seconds"], answered_at = 0.5, time.monotonic()
    until(lambda: time.monotonic() > answered_at + 0.6)
    project.attempt()
    (question,) = project.client.status("job").questions
    assert ("lapsed" in question.message, question.arguments) == (True, {"to": "b"})
