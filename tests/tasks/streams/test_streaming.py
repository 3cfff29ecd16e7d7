"""What a job streams, and which replies a reader is told to drop."""

import json
import threading
from collections import Counter

import pytest
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Overwrite, RetryPolicy, interrupt
from sqlalchemy import event

from holdover.records import to_json
from holdover.tasks.graphs import streaming
from holdover.tasks.streams import buffer
from tests.support.project import call
from tests.support.speaker import Speaker, kinds_in, replies_in


class State(MessagesState):
    notes: object


def line(*nodes, **options):
    graph, last = StateGraph(State), START
    for number, node in enumerate(nodes):
        name = getattr(node, "__name__", f"graph{number}")
        graph.add_node(name, node, **options).add_edge(last, name)
        last = name
    return graph


def speaking(model):
    def speak(state):
        return {"messages": [model.invoke("Speak")]}

    return speak


@pytest.fixture
def run(project, deploy):
    def run(graph, **options):
        deploy(lambda tools: graph)
        project.client.submit("teller", "Hello", operation_id="job", stream=True, **options)
        project.run()
        return read(project)

    return run


def read(project, **options):
    return list(project.client.stream("job", **options))


def test_all_parts_come_in_one_order_and_resume_at_any_cursor(project, run, either_stack):
    def note(state):
        get_stream_writer()({"done": 1})
        return {"notes": "n", "messages": [AIMessage("Bye")]}

    parts = run(line(line(speaking(Speaker(replies=[["a", "b"]]))).compile(), note))
    assert kinds_in(parts) == [
        *("submitted", "claimed", "token", "token", "token", "model_called", "update", "update"),
        *("custom", "token", "update", "completed"),
    ]
    assert replies_in(parts) == ["ab", "Bye"]
    first, second = parts[2:4]
    assert (first.node, [each.partition(":")[0] for each in first.namespace]) == (
        "speak",
        ["graph0"],
    )
    assert (first.metadata["langgraph_node"], second.metadata) == ("speak", None)
    assert [(p.node, p.namespace) for p in parts[6:8]] == [
        ("speak", first.namespace),
        ("graph0", []),
    ]
    assert (parts[8].data, parts[10].data["notes"]) == ({"done": 1}, "n")
    for at, part in enumerate(parts, 1):
        assert read(project, after=part.cursor) == parts[at:]


def test_the_reply_of_a_model_that_a_fallback_replaces_is_dropped(run):
    broken, spare = Speaker(replies=[["lo", "st", ValueError()]]), Speaker(replies=[["fo", "und"]])
    parts = run(line(speaking(broken.with_fallbacks([spare]))))
    assert (replies_in(parts), kinds_in(parts).count("drop")) == (["found"], 1)


@pytest.mark.parametrize("way", ["itself", "in an unstored subgraph"])
def test_a_retried_node_drops_only_its_own_reply(run, way):
    model, errors = Speaker(replies=[["first"], ["void"], ["second"]]), [ConnectionError()]
    inner = line(speaking(model)).compile(checkpointer=False)

    def flaky(state):
        said = speaking(model)(state) if way == "itself" else inner.invoke(state)
        if errors:
            raise errors.pop()
        return said

    parts = run(
        line(speaking(model), flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    )
    assert replies_in(parts) == ["first", "second"]


@pytest.mark.parametrize("way", ["node", "subgraph", "tool", "task"])
def test_a_reply_before_a_question_is_neither_dropped_nor_repeated(project, run, way):
    model = Speaker(replies=[["dra", "ft"], ["sent"]])

    @tool
    def write():
        """Writes."""
        return model.invoke("Write").text

    def ask(state):
        if way == "tool":
            interrupt(write.invoke({}))
            return None
        interrupt((draft := model.invoke("Write")).text)
        return {"messages": [draft]}

    @task
    def say():
        return model.invoke("Write")

    @entrypoint()
    def flow(state):
        interrupt((draft := say().result()).text)
        return {"messages": [draft, say().result()]}

    first = line(ask).compile() if way == "subgraph" else ask
    before = run(flow if way == "task" else line(first, speaking(model)))
    assert (replies_in(before), kinds_in(before)[-1]) == (["draft"], "parked")
    assert read(project, after=before[-1].cursor) == []
    project.stop_host()
    project.answer(value="yes")
    project.run()
    parts = before + read(project, after=before[-1].cursor)
    assert (replies_in(parts), "drop" in kinds_in(parts)) == (["draft", "sent"], False)
    assert parts == read(project)
    if way != "task":
        assert max(Counter(p.node for p in parts if p.type == "update").values()) == 1


def test_a_retry_drops_the_reply_of_the_step_that_failed(project, run):
    model, errors = Speaker(replies=[["first"], ["void"], ["second"]]), [ValueError("no")]

    def flaky(state):
        said = speaking(model)(state)
        if errors:
            raise errors.pop()
        return said

    assert replies_in(run(line(speaking(model), flaky))) == ["first", "void"]
    project.client.retry("job")
    project.run()
    assert replies_in(read(project)) == ["first", "second"]


def test_a_user_sees_neither_private_keys_nor_system_messages(project, run):
    def plan(state):
        return {"notes": [AIMessage("hidden")], "messages": [SystemMessage("hidden")]}

    def tidy(state):
        return {"messages": Overwrite([SystemMessage("hidden"), AIMessage("shown")])}

    project.agent.update(output=[], context={"region": "hidden"})
    for_operator = run(line(plan, tidy), user="ann")
    for_user = read(project, user="ann")
    assert replies_in(for_operator).count("hidden") >= 2
    assert "hidden" not in json.dumps(to_json(for_user))
    assert "shown" in json.dumps(for_user[-2].data)


@pytest.mark.parametrize("way", ["tool", "subgraph"])
def test_a_user_gets_nothing_that_stays_within_a_tool_or_a_subgraph(project, run, way):
    def rubric(state):
        return {"messages": [("user", "hidden"), AIMessage("hidden")], "notes": "hidden"}

    model = Speaker(replies=[["hidden"]], tags=["nostream"] if way == "subgraph" else [])
    judge = line(rubric, speaking(model)).compile()

    @tool
    def consult():
        """Consults."""
        return len(judge.invoke({"messages": []}))

    def check(state):
        judge.invoke({"messages": []}) if way == "subgraph" else consult.invoke({})
        return {"messages": [AIMessage("shown")], "notes": "shown"}

    assert replies_in(run(line(check), user="ann")) == ["hidden", "hidden", "shown"]
    for_user = read(project, user="ann")
    assert replies_in(for_user) == ["shown"]
    assert "hidden" not in json.dumps(to_json(for_user))


def test_everyone_gets_once_what_a_subgraph_adds_to_the_conversation(project, run):
    def greet(state):
        return {"messages": [AIMessage("Hi")]}

    def ask(state):
        interrupt("More?")

    inner = line(greet, ask, speaking(Speaker(replies=[["a", "b"]]))).compile()
    run(line(inner), user="ann")
    project.stop_host()
    project.answer(value="yes")
    project.run()
    assert replies_in(read(project)) == ["Hi", "ab"]
    assert replies_in(read(project, user="ann")) == ["ab", "Hi"]


def test_a_secret_reaches_no_stream_however_it_is_split(project, run, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", secret := "sk-0123456789")
    project.agent["context"] = {"key": "${SHOP_KEY}"}

    def leak(state):
        get_stream_writer()({secret: secret})
        return {"notes": secret}

    parts = run(line(speaking(Speaker(replies=[[*f"Use {secret}, thanks"]])), leak))
    assert replies_in(parts) == ["Use ${SHOP_KEY}, thanks"]
    assert "0123" not in json.dumps([getattr(part, "data", None) for part in parts])
    assert secret not in json.dumps(to_json(parts))


def test_what_cannot_be_streamed_is_left_out_and_fails_nothing(project, run):
    def odd(state):
        (loop := []).append(loop)
        for data in (loop, "fine", "x" * buffer.LIMITS.largest_part, float("nan")):
            get_stream_writer()(data)
        return {"messages": [AIMessage("é" * 300_000)]}

    parts = run(line(odd))
    reasons = [part.reason for part in parts if part.type == "omitted"]
    assert reasons == ["not_serializable", "too_large", "too_large"]
    assert [part.data for part in parts if part.type == "custom"] == ["fine", None]
    assert replies_in(parts) == [project.text()]


def test_a_producer_that_outruns_the_ledger_is_held_to_a_limit(project, run, monkeypatch):
    monkeypatch.setattr(streaming, "LIMITS", buffer.LIMITS._replace(most_unwritten=10_000))

    def flood(state):
        done = threading.Event()
        project.host._services.writer.submit(lambda tx, _: done.wait(30), "job")
        for number in range(5000):
            get_stream_writer()(number)
        done.set()

    parts = run(line(flood))
    numbers = [part.data for part in parts if part.type == "custom"]
    assert 100 < len(numbers) < 250
    assert numbers == list(range(len(numbers)))
    assert [part.reason for part in parts if part.type == "omitted"] == ["too_fast"]


def test_a_long_stream_is_read_in_pages_without_a_gap(run, monkeypatch):
    monkeypatch.setattr(buffer, "_FULL_BATCH", 1)
    parts = run(line(speaking(Speaker(replies=[["a"] * 100]))))
    assert kinds_in(parts)[2:] == [*["token"] * 101, "model_called", "update", "completed"]


def test_a_job_that_does_not_stream_makes_no_statement_for_streams(project, either_stack):
    statements, client = [], project.client

    @event.listens_for(project.host._services.database.engine, "before_cursor_execute")
    def note(_connection, _cursor, statement, *_):
        statements.append(statement)

    def for_streams(id, stream):
        statements.clear()
        project.submit(call("balance"), id=id, stream=stream)
        project.run(id)
        return [each for each in statements if "holdover_stream" in each or "notify" in each]

    assert for_streams("plain", False) == []
    assert {part.type for part in client.stream("plain")} == {"event"}
    assert for_streams("streaming", True)
