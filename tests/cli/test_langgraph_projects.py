"""`init`, `check` and `up` in a folder that has a `langgraph.json`."""

import os
import re

from holdover import Client
from holdover.cli.up.client_key import KEY_FILE, client_key
from holdover.config import load_config
from tests.cli.up.test_up import READY
from tests.support.langgraph_project import GRAPH, forget_the_project, write_project  # noqa: F401

SHOP = """
from langchain_core.tools import tool
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

print("Loading the shop")

def pay(to: str) -> str:
    "Pay."

@tool('look "up" 🔎')
def look_up(item: str) -> str:
    "Look an item up."

graph = StateGraph(MessagesState).add_node(ToolNode([pay, look_up])).set_entry_point("tools")
"""


def test_init_lists_the_tools_ready_to_be_marked_as_safe(run, folder):
    graphs = {"my shop": "./shop.py:graph", "broken": "./broken.py:graph"}
    write_project(folder, {"shop.py": SHOP, "broken.py": "import absent"}, graphs=graphs)
    ran = run("init", "--json")
    assert ran.json["files"] == ["holdover.toml"]
    assert re.search("'broken' are not listed.*absent", ran.err)
    assert not (folder / ".holdover").exists()
    assert "langgraph_file" in run("init").refusal

    def after_unknown():
        return {
            tool["name"]: tool["after_unknown"] for tool in run("check", "--json").json["tools"]
        }

    assert after_unknown() == {"pay": "person", 'look "up" 🔎': "person"}
    config = folder / "holdover.toml"
    config.write_text(config.read_text().replace('# "look', '"look'))
    assert after_unknown() == {"pay": "person", 'look "up" 🔎': "repeat"}


def test_check_covers_the_rest_of_the_file(run, folder):
    def project(**keys):
        write_project(folder, {"agent.py": GRAPH + "graph = saying(1)"}, **keys)
        ran = run("check", "--json")
        return ran.code, next(
            f["message"] for f in ran.json["findings"] if f["subject"] == "project"
        )

    os.environ["SHOP"] = "shell"
    code, message = project(env={"SHOP": "file"}, dependencies=[".", "langgraph"])
    assert (code, "other values for SHOP" in message) == (0, True)
    for keys in (
        {"dependencies": ["absent"]},
        {"auth": {"path": "./absent.py:auth"}},
        {"http": {"app": "./agent.py:absent"}},
    ):
        code, message = project(**keys)
        assert (code, "absent" in message) == (1, True)


def test_the_clients_key_stays_until_it_is_revoked(run, folder):
    config = load_config(write_project(folder))
    key = client_key(config)
    assert client_key(config) == key
    assert (config.state_folder / KEY_FILE).stat().st_mode & 0o777 == 0o600
    (listed,) = run("keys", "list", "--json").json
    run("keys", "revoke", listed["key_id"])
    assert key != client_key(config) == client_key(config)


def test_up_needs_nothing_else_and_follows_saves(folder, on_terminal):
    agent = GRAPH + "import os\ngraph = saying(lambda: os.environ['SHOP'])\nother = saying('other')"
    files = {"src/shop/agent.py": agent, "local.env": "SHOP=lamps"}
    write_project(folder, files, graphs={"agent": "./src/shop/agent.py:graph"}, env="local.env")
    os.environ["SHOP"] = "the shell's"
    up = on_terminal("up", "--reload", "--workers", "1", "--port", "0", "--inbox-port", "0")
    up.expect(READY)
    address = re.search(r"clients at: +(\S+)", up.screen)[1]

    with Client(address, api_key=re.search(r"hk_[\w-]+", up.screen)[0]) as api:

        def reply():
            return api.wait(api.submit("agent", "hi").operation_id, timeout=60).result.text

        assert reply() == "lamps"
        (folder / "local.env").write_text("SHOP=desks")
        up.expect("local.env changed")
        up.expect("Reloaded")
        assert reply() == "desks"
        write_project(folder, graphs={"agent": "shop.agent:other"})
        up.expect("langgraph.json changed")
        up.expect("Reloaded")
        assert reply() == "other"
    up.press("\x03")
    assert up.wait() == 0


def test_check_finds_a_tool_that_the_file_has_and_its_graph_does_not_show(run, folder):
    policy = 'langgraph_file = "langgraph.json"\nagents.agent.local_tools.spare.approval = true'
    code = SHOP + "@tool\ndef spare() -> str:\n    'Spare.'"
    write_project(folder, {"agent.py": code, "holdover.toml": policy})
    assert run("check").code == 0
