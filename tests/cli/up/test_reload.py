import os
import re
import time

from holdover import Client
from holdover.cli.up.watcher import Watcher
from holdover.config import load_config
from tests.cli.up.test_up import READY, exists
from tests.support.processes import until

CONFIG = '[agents.clerk]\nfactory = "agent:build"\n'
AGENT = """
import time
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt

VERSION = "v1"
NOTES = Path("notes.txt").read_text()
while Path("hold").exists():
    Path("held").touch()
    time.sleep(0.02)

def build():
    prompt = Path("prompt.txt").read_text()

    def reply(state):
        if state["messages"][-1].text == "ask":
            interrupt("Go on?")
        Path("notes.txt").write_text("A job wrote this.")
        return {"messages": [AIMessage(f"{VERSION} {prompt}")]}

    return StateGraph(MessagesState).add_node(reply).set_entry_point("reply").compile()
"""


def save_in_the_same_second(file, text):
    second = file.stat().st_mtime_ns // 10**9 * 10**9
    file.write_text(text)
    os.utime(file, ns=(second, second + time.time_ns() % 10**9))


def test_saves_restart_the_workers_and_jobs_go_on(folder, on_terminal, run, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    config, agent = folder / "holdover.toml", folder / "agent.py"
    config.write_text(CONFIG)
    agent.write_text(AGENT)
    (folder / "prompt.txt").write_text("terse")
    (folder / "notes.txt").write_text("")
    up = on_terminal("up", "--reload", "--workers", "1", "--port", "0", "--inbox-port", "0")
    up.expect(READY)
    inbox = re.search(r"(http://\S+)/login", up.screen)[1]
    key = run("keys", "create", "--operator").out.strip()

    with Client() as client, Client(inbox, api_key=key) as api:
        assert "v1 terse" in run("submit", "clerk", "hi", "--wait").out
        run("submit", "clerk", "ask", "--id", "parked")
        question = until(lambda: list(client.questions()), "a question")[0]

        (folder / "hold").touch()
        (folder / "prompt.txt").write_text("kind")
        up.expect("prompt.txt changed. Restarting")
        run("submit", "clerk", "hi", "--id", "after")
        until((folder / "held").exists, "the new worker to import the code")
        save_in_the_same_second(agent, AGENT.replace("v1", "v2"))
        up.expect("agent.py changed. Restarting")
        (folder / "hold").unlink()
        up.expect("Reloaded")
        client.answer(question.question_id, "accept", {"value": "yes"})
        for job in ("after", "parked"):
            assert "v2 kind" in str(client.wait(job, timeout=60).result)

        config.write_text("[agents")
        up.expect("is not valid TOML")
        config.write_text(CONFIG + '[agents.other]\nfactory = "agent:build"\n')
        agent.write_text("import missing\n" + AGENT)
        up.expect("No module named 'missing'")
        (folder / "missing.py").write_text("")
        up.expect("Reloaded")
        assert api.submit("other", "hi").agent == "other"

    agent.write_text(AGENT)
    up.expect("agent.py changed. Restarting")
    up.press("\x03")
    assert up.wait() == 0
    assert re.findall(r"(?m)^(.*) changed\. Restarting", up.screen) == [
        "prompt.txt",
        "agent.py",
        "holdover.toml",
        "agent.py, holdover.toml",
        "missing.py",
        "agent.py",
    ]
    assert up.screen.count("is not valid TOML") == up.screen.count("No module named") == 1
    assert not any(exists(int(pid)) for pid in re.findall(r"pid (\d+)", up.screen))


def test_a_call_in_flight_finishes_and_what_it_writes_restarts_nothing(run, folder, on_terminal):
    run("init")
    config, server = folder / "holdover.toml", folder / "server.py"
    config.write_text(config.read_text().replace("approval = true", ""))
    code = server.read_text().replace("asyncio.sleep(3)", "asyncio.sleep(0)")
    held = "        print(order, file=orders)\n"
    wait = '    while not Path("go").exists():\n        __import__("time").sleep(0.02)\n'
    server.write_text(code.replace(held, held + wait))
    up = on_terminal("up", "--reload", "--port", "0", "--inbox-port", "0")
    up.expect(READY)
    job = on_terminal("submit", "clerk", "Order 2 lamps", "--wait")
    until((folder / "orders.txt").exists, "the call")
    server.write_text(code)
    up.expect("server.py changed. Restarting")
    (folder / "go").touch()
    assert job.wait() == 0
    assert "Ordered 2 x lamp" in job.screen
    assert (folder / "orders.txt").read_text() == "2 x lamp for 80 EUR\n"
    up.expect("Reloaded")
    assert up.screen.count("Restarting") == 1


def test_only_what_the_config_leads_to_is_watched(folder):
    watched = {
        "app/holdover.toml": 'servers_file = "../mcp.json"\n[servers.shop]\nenv_file = "shop.env"',
        "mcp.json": '{"mcpServers": {"shop": {"command": "python", "args": ["../shop/main.py"]}}}',
        "app/shop.env": "",
        "shop/main.py": "from stock import (\n    prices,\n)",
        "shop/stock/__init__.py": "",
        "shop/stock/prices.py": "",
    }
    others = [".holdover/port", ".venv/main.py", "node_modules/index.js", ".git/HEAD", "orders.txt"]
    others += ["report.md", "solution.py", ".main.py.swp", ".#main.py", "main.py~", "ledger.db"]
    files = watched | {f"{place}/{name}": "" for name in others for place in ("app", "shop")}

    def save_all():
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    save_all()
    watcher = Watcher(load_config(folder / "app/holdover.toml"))
    try:
        assert watcher.wait() == set()
        save_all()
        assert until(watcher.wait, "the saves") == {folder / name for name in watched}
    finally:
        watcher.close()
