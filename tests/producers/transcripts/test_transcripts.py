"""What real graphs did, read back without LangChain."""

import datetime
import operator
import subprocess
import sys
import uuid
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import SecretStr

from holdover import Client, Forbidden, InvalidInput, NotFound
from holdover.producers.transcripts.reading import LONGEST_VALUE
from tests.support.project import call
from tests.support.teller import Planned

PAY = call("transfer", to="acme")


class State(MessagesState):
    notes: Any
    total: int


@dataclass
class Order:
    day: datetime.date
    key: SecretStr


def chain(*nodes, state=State, **options):
    graph = StateGraph(state, **options).add_sequence(nodes)
    return graph.add_edge(START, nodes[0].__name__).compile()


def told(entries, *kinds):
    return [(e.kind, e.tool or e.text) for e in entries if e.kind in (kinds or [e.kind])]


def test_it_has_each_reply_question_and_call_in_order(project, either_stack):
    project.server["tools"] = {"transfer": {"approval": True}, "freeze": {"approval": True}}
    project.submit(PAY, call("freeze", account="ann"), call("wire", to="bo"))
    project.question()
    assert told(project.client.transcript("job"))[-1] == ("question", "bank__transfer")
    project.answer(amount=5)
    project.question()
    project.answer("decline")
    project.text()
    entries = project.client.transcript("job")
    assert [(e.step, e.kind, e.status) for e in entries] == [
        *[
            (0, "input", None),
            (1, "reply", None),
            (2, "question", "answered"),
            (2, "call", "returned"),
        ],
        *[(3, "reply", None), (4, "question", "answered"), (4, "call", "error")],
        *[(5, "reply", None), (6, "call", "error"), (7, "reply", None), (7, "result", None)],
    ]
    given, reply, question, paid, _, _, declined, *_ = entries
    assert '"turns"' in given.text
    assert (reply.node, reply.tool_calls[0]["arguments"]) == ("model", {"to": "acme"})
    assert question.answer == {"action": "accept", "content": {"amount": 5}, "by": "the operator"}
    assert (paid.arguments, paid.result) == ({"to": "acme", "amount": 5}, "sent 5 to acme")
    assert (declined.arguments, "declined" in declined.result) == ({"account": "ann"}, True)
    assert [len(project.client.state("job", step)["messages"]) for step in (0, 2, 7)] == [1, 3, 8]


def test_a_thread_is_paged_and_each_message_shows_once(project):
    for name in ("a:1", "b"):
        project.submit(PAY, id=name, thread="chat", user="ann")
        project.text(name)
    whole = project.client.transcript(thread="chat", user="ann")
    assert [e.kind for e in whole] == ["input", "reply", "call", "reply", "result"] * 2
    paged = []
    while page := project.client.transcript(
        thread="chat", limit=3, after=paged[-1].entry_id if paged else None
    ):
        paged += page
    assert paged == whole
    assert project.client.transcript("b") == whole[5:]
    for wanted in (
        {"thread": "chat", "user": "bo"},
        {"thread": "none"},
        {"thread": "chat", "after": "b:99"},
    ):
        with pytest.raises(NotFound):
            project.client.transcript(**wanted)


def test_a_sub_agents_work_comes_within_its_call(project, deploy):
    def build(tools):
        review = HumanInTheLoopMiddleware({"bank__transfer": True})
        helper = {
            "name": "payer",
            "description": "Pays",
            "system_prompt": "Pay",
            "middleware": [review],
        }
        return create_deep_agent(Planned(), list(tools.values()), subagents=[helper])

    deploy(build)
    write = {"name": "write_file", "args": {"file_path": "/a.txt", "content": "Pay"}}
    project.submit(
        write,
        {"name": "task", "args": {"description": project.plan(PAY), "subagent_type": "payer"}},
    )
    project.question()
    project.answer()
    project.text()
    entries = project.client.transcript("job")
    assert told(entries, "reply", "call", "question") == [
        *[("reply", ""), ("call", "write_file"), ("reply", ""), ("call", "task")],
        *[("reply", ""), ("question", "bank__transfer"), ("call", "bank__transfer")],
        *[("reply", "sent 10 to acme"), ("reply", entries[-1].text)],
    ]
    assert next(e.node for e in entries if e.kind == "call" and "bank" in e.tool) == "tools > tools"
    state = project.client.state("job", entries[-1].step)
    assert [each["type"] for each in state["messages"]] == ["human", *["ai", "tool"] * 2, "ai"]
    assert "/a.txt" in str(state["files"])


def test_a_subgraph_that_shares_the_conversation_does_not_tell_it_again(project, deploy):
    def build(tools):
        graph = StateGraph(MessagesState).add_node(
            "teller", create_agent(Planned(), list(tools.values()))
        )
        return graph.add_edge(START, "teller")

    deploy(build)
    for name in ("a", "b"):
        project.submit(PAY, id=name, thread="chat")
        project.text(name)
    assert [e.kind for e in project.client.transcript("b")] == [
        "input",
        "reply",
        "call",
        "reply",
        "result",
    ]


def test_a_reply_that_only_a_call_depends_on_shows_too(project, deploy, start):
    def build(tools):
        @task
        def draft():
            return GenericFakeChatModel(messages=iter(["Hello"])).invoke("Greet")

        @entrypoint()
        def flow(_):
            payee = GenericFakeChatModel(messages=iter(["acme"])).invoke("Whom?").text
            tools["transfer"].invoke({"to": payee})
            return draft().result().text

        return flow

    deploy(build)
    start()
    project.run()
    assert told(project.client.transcript("job"), "reply", "call") == [
        ("reply", "acme"),
        ("call", "bank__transfer"),
        ("reply", "Hello"),
    ]


def test_equal_messages_without_ids_each_count(project, deploy, start):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]

    def one(_):
        return {"messages": [{"role": "assistant", "content": "Again"}] * 20}

    def two(_):
        raise ValueError("It broke")

    deploy(chain(one, two, state=Plain))
    start(messages=[{"role": "user", "content": "Go"}])
    project.error()
    *entries, last = project.client.transcript("job")
    assert told(entries) == [("input", "Go"), *[("reply", "Again")] * 20]
    assert (last.kind, last.step, "It broke" in last.text) == ("error", 2, True)


def test_the_state_is_plain_json_and_a_user_sees_only_what_the_result_shows(project, deploy):
    class Shown(MessagesState):
        total: int

    def node(_):
        notes = [
            Order(datetime.date(2027, 1, 2), SecretStr("hunter2")),
            uuid.UUID(int=1),
            Decimal("1.5"),
        ]
        notes += [Counter("aab"), {(1, 2): b"\x00"}, float("nan"), 2**70, {"x"}]
        return {
            "notes": notes,
            "total": 3,
            "messages": [SystemMessage("Be terse"), AIMessage("Done")],
        }

    deploy(chain(node, output_schema=Shown))
    project.submit(user="ann")
    project.text()
    assert project.client.state("job", 1)["notes"] == [
        {"day": "2027-01-02", "key": "**********"},
        *(str(uuid.UUID(int=1)), "1.5", {"a": 2, "b": 1}, {"(1, 2)": "AA=="}, None, 2**70, ["x"]),
    ]
    for seen in (project.client.transcript, lambda *a, **k: project.client.state(*a, 1, **k)):
        assert [word in str(seen("job")) for word in ("notes", "terse", "total")] == [True] * 3
        assert [word in str(seen("job", user="ann")) for word in ("notes", "terse", "total")] == [
            False,
            False,
            True,
        ]
    with pytest.raises(InvalidInput, match="no step 9"):
        project.client.state("job", 9)


def test_a_user_sees_nothing_that_stayed_private(project, deploy):
    class Shown(MessagesState):
        total: Any

    @tool
    def assess() -> Command:
        """Assess."""
        return Command(update={"notes": "PRIVATE risk"})

    def think(_):
        return {"messages": [AIMessage("PRIVATE thought")]}

    def node(_):
        assess.invoke({})
        chain(think).invoke({"messages": []})
        said = {"messages": [AIMessage("Done")], "total": [{"deep": SystemMessage("PRIVATE rule")}]}
        return said | {"notes": [AIMessage("PRIVATE note")]}

    deploy(chain(node, output_schema=Shown), output=[])
    given = {
        "messages": [["system", "PRIVATE prompt"], {"role": "user", "content": "Go"}],
        "notes": "PRIVATE input",
    }
    project.client.submit("teller", input=given, operation_id="job", user="ann")
    project.text()
    for word in ("risk", "thought", "rule", "note", "prompt", "input"):
        assert f"PRIVATE {word}" in str(project.client.transcript("job"))
    theirs = project.client.transcript("job", user="ann")
    assert "PRIVATE" not in str(theirs)
    assert told(theirs, "input", "call", "reply") == [
        ("input", "Go"),
        ("call", "assess"),
        ("reply", "Done"),
    ]


def test_plain_messages_are_read_in_openais_form_and_odd_ones_do_no_harm(project, deploy, start):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]

    def node(_):
        asked = {"id": "1", "function": {"name": "pay", "arguments": '{"eur": 4}'}}
        return {
            "messages": [
                {"role": "assistant", "content": None, "tool_calls": [asked]},
                {"role": "tool", "content": "paid", "tool_call_id": "1"},
                {"role": "assistant", "content": 7, "tool_calls": 3},
                {"role": "tool", "content": {}, "tool_call_id": [1]},
            ]
        }

    deploy(chain(node, state=Plain))
    start(messages=[])
    project.run()
    _, _, paid, odd, _, _ = project.client.transcript("job")
    assert (paid.tool, paid.arguments, paid.result, odd.text) == ("pay", {"eur": 4}, "paid", "7")


def test_a_secret_is_hidden_from_a_reader_who_lacks_the_variable(project, deploy, monkeypatch):
    secret = 'sk-"live"-12345678'

    @tool
    def fetch() -> str:
        """Fetch."""
        return f"Refused {secret}" + "." * LONGEST_VALUE

    monkeypatch.setenv("SHOP_KEY", secret)
    deploy(lambda _: create_agent(Planned(), [fetch]), context={"key": "${SHOP_KEY}"})
    project.submit({"name": "fetch", "args": {}})
    project.text()
    monkeypatch.delenv("SHOP_KEY")
    with Client(project.config()) as reader:
        (cut,) = (e for e in reader.transcript("job") if e.kind == "call")
        assert (cut.cut, len(cut.result)) == (["result"], LONGEST_VALUE)
        assert reader.entry(cut.entry_id).result == "Refused ${SHOP_KEY}" + "." * LONGEST_VALUE
        assert "12345678" not in str([reader.transcript("job", whole=True), reader.state("job", 3)])


def test_the_command_shows_text_as_text_and_loads_no_langchain(project):
    project.submit(call("transfer", to="\x1b[2Jacme\nStep 9"))
    project.text()
    shown = project.command("transcript", "job").stdout
    assert "Step 2  tools\nCall       bank__transfer" in shown
    assert ("\x1b" in shown, "\nStep 9" in shown) == (False, False)
    script = "import holdover, sys; c = holdover.Client(); c.transcript('job'), c.state('job', 1); "
    script += "print([name for name in sys.modules if name.startswith('lang')])"
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=project.folder, capture_output=True, text=True
    )
    assert ran.stdout == "[]\n", ran.stderr


def test_the_api_gives_a_user_the_same_and_lets_them_fork(project, web):
    project.submit(PAY, id="a/b", thread="x/y", user="ann")
    project.text("a/b")
    with Client(web.start().url, api_key=web.key("ann")) as remote:
        entries = remote.transcript("a/b")
        assert (
            told(entries)
            == told(remote.transcript(thread="x/y"))
            == told(project.client.transcript("a/b"))
        )
        assert (
            remote.entry(entries[2].entry_id)
            == remote.transcript("a/b", after=entries[1].entry_id, limit=1)[0]
        )
        assert remote.state("a/b", 2) == project.client.state("a/b", 2)
        with pytest.raises(Forbidden, match="may not set 'region'"):
            remote.fork("a/b", context={"region": "eu"})
        project.submit(id="theirs", user="ann", context={"account": "admin"})
        with pytest.raises(Forbidden, match="may not set 'account'"):
            remote.fork("theirs", input={"messages": []})
        name = remote.fork("a/b", before=2).operation_id
        project.text(name)
        assert [e.inherited_from for e in remote.transcript(name) if e.kind == "call"] == ["a/b"]
