import os
import re
import signal
import socket
from pathlib import Path

import httpx2
import pytest

from holdover import Client
from holdover.cli.up import command
from tests.cli.flower.test_flower import get
from tests.support.processes import PATIENCE_SECONDS, until

READY = "Ctrl-C stops everything."
ROWS = "draw=1&start=0&length=9&order[0][column]=0&order[0][dir]=asc&columns[0][data]=name"


def pids_in(text):
    return {name: int(pid) for name, pid in re.findall(r"(?m)^  (\S+) +pid (\d+)", text)}


def exists(pid):
    """An orphan that has ended stays a zombie in a container whose first process reaps none."""
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_a_new_project_finishes_its_job_though_a_worker_is_killed(run, folder, on_terminal):
    run("init")
    deployment = on_terminal("up", "--port", "0", "--inbox-port", "0")
    deployment.expect(READY)
    pids = pids_in(deployment.screen)
    port = int(re.search(r"http://127\.0\.0\.1:(\d+)", deployment.screen)[1])
    assert list(pids) == ["worker-1", "worker-2", "flower", "inbox"]
    assert "FLOWER_BASIC_AUTH" in deployment.screen
    link = re.search(r"http://\S+token=[\w-]+", deployment.screen)[0]
    with httpx2.Client(trust_env=False, follow_redirects=True) as browser:
        browser.get(link)
        assert len(browser.get(link.partition("/login")[0] + "/api/workers").json()) == 2

    job = on_terminal("submit", "clerk", "Order 2 lamps", "--id", "order-1", "--wait")
    job.expect("shop__look_up")
    victim = re.search(r"attempt 1, on (worker-\d)", job.screen)[1]
    os.kill(pids[victim], signal.SIGKILL)
    deployment.expect(f"{victim} (pid {pids[victim]}) was killed")
    job.reply("Answer [", "accept")
    assert job.wait() == 0
    assert "Ordered 2 x lamp" in job.screen
    assert (folder / "orders.txt").read_text() == "2 x lamp for 80 EUR\n"
    until(lambda: re.search(r"(?m)^worker-\d \| .*order-1", deployment.screen), "its log")
    until(lambda: "order-1" in get(port, "/tasks/datatable?" + ROWS)[1], "Flower to show it")

    deployment.press("\x03")
    assert deployment.wait() == 0
    assert not any(map(exists, pids.values()))


@pytest.mark.parametrize("ending", ["SIGTERM", "hang-up"])
def test_it_stops_its_workers_in_good_order(run, on_terminal, ending):
    run("init")
    deployment = on_terminal("up", "--port", "0", "--inbox-port", "0", "--workers", "1")
    deployment.expect(READY)
    pids = pids_in(deployment.screen)
    if ending == "SIGTERM":
        deployment.popen.terminate()
        assert deployment.wait() == 0
    else:
        deployment.hang_up()
        deployment.popen.wait(PATIENCE_SECONDS)
    assert not any(map(exists, pids.values()))
    with Client() as client:
        assert [worker.status for worker in client.workers()] == ["stopped"]


PRINTING_AGENT = """
import pathlib, time
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

@tool
def pay() -> str:
    'Pays.'
    pathlib.Path("began").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.05)
    print("more than a pipe holds" * 10_000)
    pathlib.Path("paid").touch()
    return "paid"

graph = StateGraph(MessagesState).add_node("pay", lambda _: {"messages": pay.invoke({})})
graph.add_edge(START, "pay")
"""


def test_its_processes_stop_gracefully_when_it_is_killed(run, folder, spawn):
    (folder / "holdover.toml").write_text('[agents.clerk]\nfactory = "agent:graph"')
    (folder / "agent.py").write_text(PRINTING_AGENT)
    deployment = spawn("up", "--port", 0, "--inbox-port", 0, "--workers", 1)
    run("submit", "clerk", "Pay")
    until(lambda: READY in deployment.output and (folder / "began").exists(), "the tool call")
    pids = pids_in(deployment.output)
    try:
        deployment.send(signal.SIGKILL)
        until(lambda: not (exists(pids["flower"]) or exists(pids["inbox"])), "the pages to stop")
        (folder / "go").touch()
        until(lambda: not exists(pids["worker-1"]), "the worker to stop")
    finally:
        for pid in filter(exists, pids.values()):
            os.kill(pid, signal.SIGKILL)
    assert (folder / "paid").exists()
    with Client() as client:
        assert [worker.status for worker in client.workers()] == ["stopped"]


def test_a_fault_that_stops_every_worker_shows_once(folder, spawn):
    (folder / "holdover.toml").write_text('[agents.clerk]\nfactory = "missing:build"')
    deployment = spawn("up", "--port", 0, "--inbox-port", 0)
    assert deployment.wait() == 1
    assert deployment.output.count("Cannot import 'missing:build'") == 1
    assert "Traceback" not in deployment.output


def test_a_page_moves_aside_when_its_port_is_busy():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert command._free_port(port) not in (0, port)
    assert command._free_port(port) == port
