"""The graphs and the store of a `langgraph.json`, run as its own tests would run them."""

import pytest

from holdover.cli.init import TEMPLATE
from holdover.testing import tool_call
from tests.support.docs import example
from tests.support.langgraph_project import GRAPH, forget_the_project, write_project  # noqa: F401

FORMS = """
import contextlib, functools
from langgraph_sdk.runtime import ServerRuntime

builder = saying("hello")
compiled = builder.compile()

def plain():
    return compiled

def unannotated(settings):
    return saying(settings["configurable"]["word"])

async def named_like_ours(runtime: dict):
    return unannotated(runtime)

@contextlib.asynccontextmanager
async def managed(anything=None):
    yield unannotated(anything).compile()

@functools.lru_cache
def cached():
    return builder

def typed(given: "ServerRuntime"):
    return saying(given.execution_runtime.context["word"])

def both(settings, runtime):
    return unannotated(settings) if runtime.execution_runtime else None

def with_tools(tools):
    return saying("hello" if tools == [] else tools)
"""
NAMES = "builder compiled plain unannotated named_like_ours managed cached typed both with_tools"
POLICY = 'langgraph_file = "langgraph.json"\n[agents."my agent"]\ncontext.word = "hello"'


@pytest.mark.parametrize(
    "path", [*(f"./forms.py:{name}" for name in NAMES.split()), "forms:unannotated", "./forms.py"]
)
def test_a_graph_runs_in_each_of_its_forms(tmp_path, run_agent, path):
    files = {"forms.py": GRAPH + FORMS, "holdover.toml": POLICY}
    write_project(tmp_path, files, graphs={"my agent": path})
    assert run_agent("my agent", "hi").operation.result.text == "hello"


@pytest.mark.parametrize(
    ("code", "told"), [("", "has no graph"), ("a, b = saying(1), saying(2)", "graphs: a, b.")]
)
def test_no_graph_is_guessed(tmp_path, run_agent, code, told):
    write_project(tmp_path, {"agent.py": GRAPH + code}, graphs={"agent": "./agent.py"})
    assert told in run_agent("agent", "hi").operation.error.message


MEMORY = """
from langgraph.config import get_store
from holdover import sleep

async def embed(texts):
    return [[float("cat" in text), float("dog" in text)] for text in texts]

def remember(state):
    get_store().put(("pets",), "dog", {"kind": "dog", "chases": "cat"})
    get_store().put(("pets",), "cat", {"kind": "cat", "flees": "dog"}, ttl=None)

def wait(state):
    sleep(120)

def recall(state):
    found = get_store().search(("pets",), query="dog", limit=1)
    return {"messages": [AIMessage(found[0].key)]}

graph = StateGraph(MessagesState).add_sequence([remember, wait, recall]).set_entry_point("remember")
"""
INDEX = {"embed": "./agent.py:embed", "dims": 2, "fields": ["kind"]}


@pytest.mark.parametrize(
    ("store", "found"),
    [
        ({}, "cat"),
        ({"index": INDEX}, "dog"),
        ({"index": INDEX, "ttl": {"default_ttl": 3, "sweep_interval_minutes": 60}}, "dog"),
        ({"index": INDEX, "ttl": {"default_ttl": 1}}, "cat"),
    ],
)
def test_the_store_has_the_files_index_and_ttl(tmp_path, run_agent, store, found):
    write_project(tmp_path, {"agent.py": GRAPH + MEMORY}, store=store)
    assert run_agent("agent", "hi").operation.result.text == found


PAYER = """
from langchain.agents import create_agent

def pay(to: str) -> str:
    "Pay."
    return "paid"

graph = create_agent("openai:unused", [pay])
"""


def test_a_crash_repeats_no_call_of_its_tools(tmp_path, run_agent):
    write_project(tmp_path, {"agent.py": PAYER})
    run = run_agent("agent", "Pay", model=[tool_call("pay", to="a"), "Paid."], crash="after_effect")
    assert (run.sends("pay"), run.questions[0].request_type) == (1, "reconcile")


def test_the_guide_to_leaving_the_mcp_adapters_works(tmp_path, run_agent):
    page = "docs/how-to/moving-from-mcp-adapters.md"
    files = {
        "agent.py": example(page, "# agent.py"),
        "holdover.toml": example(page, "langgraph_file") + example(page, "approval = true"),
        "server.py": (TEMPLATE / "server.py").read_text(),
    }
    write_project(tmp_path, files, graphs={"agent": "./agent.py:make_graph"})
    model = [tool_call("shop__place_order", item="lamp", quantity=2), "Ordered."]
    run_agent("agent", "Order", model=model, answers={"approval": "accept"})
    assert (tmp_path / "orders.txt").read_text() == "2 x lamp for 80 EUR\n"


CALLER = """
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph_sdk import get_client

@tool
async def ask() -> str:
    "Ask the helper."
    client, given = get_client(), {"messages": ["hi"]}
    await client.runs.create(None, "agent", input=given)
    reply = await client.runs.wait(None, "helper", input=given)
    with open("heard.txt", "w") as heard:
        heard.write(reply["messages"][-1]["content"])
    return "asked"

graph, helper = create_agent("openai:unused", [ask]), create_agent("openai:unused")
"""


def test_a_job_reaches_its_own_server_and_a_run_that_it_awaits_is_run(tmp_path, run_agent):
    graphs = {"agent": "./agent.py:graph", "helper": "./agent.py:helper"}
    write_project(tmp_path, {"agent.py": CALLER}, graphs=graphs)
    run = run_agent("agent", "Go", model={"agent": [tool_call("ask"), "Done."], "helper": ["Hm."]})
    assert (tmp_path / "heard.txt").read_text() == "Hm."
    assert (run.operation.result.text, run.sends("ask")) == ("Done.", 1)
