"""MCP servers that take a connection and are slow to list their tools, or never do."""

import contextlib
import socket
import sys

import pytest

from holdover import Status
from holdover.tasks.agents import slow_listings
from holdover.tasks.mcp import server
from holdover.workers.host import Host
from tests.support.processes import until
from tests.support.project import ROOT, call, completed
from tests.support.tcp_proxy import TcpProxy


@pytest.fixture
def silent(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        project.settings["servers"]["mute"] = {"url": url}
        project.settings["agents"]["stuck"] = project.agent | {"servers": ["mute"]}
        yield project.settings["agents"]["stuck"]


@pytest.fixture
def crowded(monkeypatch):
    monkeypatch.setattr(Host, "_is_crowded", lambda _: True)
    monkeypatch.setattr(slow_listings, "PATIENCE_SECONDS", 0.05)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_silent_server_holds_up_no_other_agents_job(project, silent, concurrency):
    for number in range(20):
        project.client.submit("stuck", project.plan(), operation_id=f"stuck-{number}")
    project.submit(call("balance", account="a"))
    project.ready(project.worker("only", concurrency))
    assert completed(project.client.wait("job", timeout=30)) == "a holds 100"
    (first, *_) = [e for n in range(20) for e in project.events("backed_off", f"stuck-{n}")]
    assert "'mute' has not listed its tools" in first["message"]


def test_a_silent_server_fails_a_job_that_never_waited_for_it(
    project, silent, crowded, monkeypatch
):
    monkeypatch.setattr(server, "LEAST_START_SECONDS", 0.5)
    project.settings["servers"]["mute"]["timeout_seconds"] = 0.5
    silent["retry_for_seconds"] = 0.1
    project.client.submit("stuck", project.plan(), operation_id="job")
    message = project.error()
    assert "Gave up after 0.1 s" in message
    assert "MCP server 'mute'. The server gave no answer within timeout_seconds" in message


def test_a_program_that_is_slow_to_start_is_started_once_and_fails_no_job(
    project, crowded, monkeypatch
):
    monkeypatch.setattr(server, "LIST_AGAIN_AFTER_SECONDS", 0)
    script = 'echo >> starts; until [ -e go ]; do sleep 0.05; done; exec "$0" -m tests.support.bank'
    project.settings["servers"]["bank"] = {
        "command": "sh",
        "args": ["-c", script, sys.executable],
        "env": {"JOURNAL": str(project.folder), "PYTHONPATH": str(ROOT)},
        "mode": "modern",
    }
    project.agent["retry_for_seconds"] = 0.1
    project.submit(call("balance", account="a"))
    assert [project.attempt().status for _ in range(2)] == [Status.QUEUED] * 2
    (project.folder / "go").touch()
    assert project.text() == "a holds 100"
    assert (project.folder / "starts").read_text() == "\n"


def test_a_discovery_that_met_silence_does_not_mark_the_server_as_older(
    project, shared_bank, monkeypatch
):
    monkeypatch.setattr("mcp.client.session.DISCOVER_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(server, "DISCOVERY_SECONDS", 1)
    with contextlib.closing(TcpProxy(shared_bank.port)) as proxy:
        project.server["url"] = f"http://127.0.0.1:{proxy.port}/mcp"
        proxy.silence_at(b"server/discover")
        project.submit(call("balance", account="a"))
        attempt = project.host.begin("job", "task")
        until(lambda: proxy.has_gone_silent)
        proxy.silence_at(None)
        assert attempt.result(60) == "completed"
        (used,) = project.host._services.servers._shared.values()
        assert used.is_modern
        project.stop_host()


def test_with_slots_to_spare_a_job_waits_for_its_server(project, silent, monkeypatch):
    """As it does under `run_agent`, whose clock would skip through any number of backoffs."""
    monkeypatch.setattr(slow_listings, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(server, "LEAST_START_SECONDS", 0.5)
    project.settings["servers"]["mute"]["timeout_seconds"] = 0.5
    project.client.submit("stuck", project.plan(), operation_id="job")
    project.attempt()
    (backoff,) = until(lambda: project.events("backed_off"))
    assert "gave no answer" in backoff["message"]
