"""What a graph is given besides its input, and what is shown of its output."""

import contextlib
import sqlite3
from dataclasses import dataclass

import pytest
from deepagents import create_deep_agent
from deepagents.graph import DeepAgentState
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt
from pydantic import BaseModel

from holdover.records import Usage
from tests.support.project import call
from tests.tasks.graphs.shapes import Log, chain, output

SECRET = "sk-only-for-this-test"


@dataclass
class Context:
    key: str
    tone: str = "plain"
    user_id: str = "nobody"


def test_the_context_arrives_both_ways_and_its_secret_is_not_stored(project, deploy, monkeypatch):
    def node(state, config, runtime: Runtime[Context]):
        interrupt("Go?")
        where, context = config["configurable"], runtime.context
        assert where["key"] == context.key == SECRET
        return {"log": [context.tone, context.user_id, where["user"], where["operation_id"]]}

    monkeypatch.setenv("KEY", SECRET)
    graph = StateGraph(Log, context_schema=Context).add_node(node).add_edge(START, "node")
    deploy(graph, context={"key": "${KEY}", "tone": "formal", "other": 1})
    given = {"tone": "warm", "user": "boss", "user_id": "boss"}
    project.client.submit(
        "teller", input={"log": []}, operation_id="job", user="ann", context=given
    )
    project.question()
    project.answer(value=True)
    assert output(project) == {"log": ["warm", "ann", "ann", "job"]}
    stored = [
        file.read_bytes() for file in project.folder.glob(".holdover/ledger.db*") if file.is_file()
    ]
    assert b"warm" in b"".join(stored)
    assert SECRET.encode() not in b"".join(stored)


class Line(BaseModel):
    euros: int


class Order(BaseModel):
    lines: list[Line]
    notes: str = "private"
    best: Line | None = None


def test_a_pydantic_state_comes_back_and_output_limits_what_is_shown(project, deploy, start):
    def choose(state):
        return {"best": max(state.lines, key=lambda line: line.euros)}

    def confirm(state):
        interrupt("Go?")
        return {"best": state.best.model_copy(update={"euros": state.best.euros + 1})}

    deploy(chain(choose, confirm, state=Order), output=["best"])
    start(lines=[{"euros": 1}, {"euros": 7}])
    project.question()
    project.answer(value=True)
    assert output(project) == {"best": {"euros": 8}}


@pytest.mark.parametrize(
    ("setting", "nearest"),
    [({"output": ["lgo"]}, "'log'"), ({"tools": ["bank__transfr"]}, "transfer")],
)
def test_a_misspelt_key_or_tool_is_named(project, deploy, start, setting, nearest):
    deploy(chain(remember), **setting)
    start()
    assert nearest in project.error()


def test_tools_limits_what_the_agent_gets(project, deploy, start):
    def build(tools):
        def node(state):
            return {"log": sorted(tools)}

        return chain(node)

    deploy(build, tools=["bank__balance", "wire"])
    start()
    assert output(project) == {"log": ["balance", "wire"]}


def remember(state):
    visits = get_store().get(("visits",), "all")
    count = visits.value["count"] + 1 if visits else 1
    get_store().put(("visits",), "all", {"count": count})
    return {"log": [count]}


@pytest.mark.parametrize("compiled_in", [None, InMemoryStore()])
def test_the_store_outlives_the_worker(project, deploy, start, compiled_in):
    deploy(chain(remember).compile(store=compiled_in))
    for count, id in enumerate("ab", 1):
        start(id)
        assert output(project, id) == {"log": [count]}
        project.stop_host()


def exercise(store):
    for namespace, key, value in [
        (("a",), "1", {"n": 1, "kind": "x"}),
        (("a", "b"), "2\x00", {"n": 2, "kind": "y"}),
        (("a", "b"), "3", {"n": 3, "kind": "y"}),
        (("ab",), "4", {"n": 4}),
        (("A", '~%é,"'), "5", {"n": 5}),
    ]:
        store.put(namespace, key, value)
    store.put(("a",), "1", {"n": 10})
    store.delete(("a", "b"), "3")
    searches = [
        store.search(("a",)),
        store.search(("A",)),
        store.search(()),
        store.search(("a",), filter={"n": {"$gt": 2}}),
        store.search((), filter={"kind": "y"}),
    ]
    return [
        [sorted([list(each.namespace), each.key, each.value["n"]] for each in s) for s in searches],
        len(store.search((), limit=3, offset=2)),
        [list(each) for each in store.list_namespaces(prefix=("a",))],
        [list(each) for each in store.list_namespaces(max_depth=1)],
        store.get(("a",), "none"),
    ]


def test_the_store_behaves_as_langgraphs_own(project, deploy, start, either_stack):
    def node(state):
        return {"log": exercise(get_store())}

    deploy(chain(node))
    start()
    assert output(project) == {"log": exercise(InMemoryStore())}


OWN = InMemoryStore()


@contextlib.asynccontextmanager
async def open_own():
    yield OWN


@pytest.mark.parametrize("name", ["OWN", "open_own"])
def test_the_users_own_store_is_used(project, deploy, start, name):
    OWN.put(("visits",), "all", {"count": 41})
    deploy(chain(remember), store=f"{__name__}:{name}")
    start()
    assert output(project) == {"log": [42]}


def test_usage_adds_up_over_attempts(project):
    project.server["approval"] = True
    project.submit(call("transfer", to="a"))
    project.question()
    project.answer()
    assert project.run().usage == Usage(model_calls=2, input_tokens=14, output_tokens=4)


class Talker(FakeListChatModel):
    def bind_tools(self, *_, **__):
        return self


# From its 25th turn on, a deep agent stores each message a second time, in a snapshot.
@pytest.mark.parametrize(("create", "short"), [(create_agent, 20), (create_deep_agent, 25)])
def test_a_threads_storage_grows_in_line_with_its_length(project, deploy, create, short):
    def stored_bytes():
        with contextlib.closing(sqlite3.connect(project.folder / ".holdover/ledger.db")) as ledger:
            sizes = "SELECT total(length(body)) FROM holdover_{}"
            tables = ("checkpoints", "task_writes")
            return sum(ledger.execute(sizes.format(each)).fetchone()[0] for each in tables)

    deploy(create(Talker(responses=["An answer of some length. " * 20])))
    sizes = {}
    for turn in range(1, 201):
        prompt = f"Question {turn}, of some length. " * 10
        project.client.submit("teller", prompt, operation_id=str(turn), thread="t")
        assert project.host.begin(str(turn), "task").result() == "completed"
        sizes[turn] = stored_bytes()
    assert sizes[200] / 200 <= 1.2 * sizes[short] / short

    def count(state):
        return {"messages": [("ai", str(len(state["messages"])))]}

    deploy(chain(count, state=DeepAgentState if create is create_deep_agent else MessagesState))
    project.client.submit("teller", "How many?", operation_id="job", thread="t")
    assert project.text() == "401"
