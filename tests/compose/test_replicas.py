"""Replicas of an MCP server, behind nginx with the config in compose/."""

import httpx2
import pytest

from benchmarks.forks import Fork
from tests.compose.nginx import Nginx, accepts
from tests.compose.replicas import PORT
from tests.support.processes import until
from tests.support.project import asked, call


class Replicas:
    def __init__(self, project, network, nginx_address):
        self._project, self._network, self._nginx_address = project, network, nginx_address
        self.running = {}

    def serve(self, kind, port, *names):
        self._kind = kind
        self.url = self._project.server["url"] = f"http://{self._nginx_address}:{port}/mcp"
        self.start(*names)

    def start(self, *names):
        folder = self._project.folder
        for name in names:
            address = self._network.join(name)
            function = f"tests.compose.replicas:{self._kind}"
            self.running[address] = name, Fork(folder / f"{address}.log", function, address, folder)
        until(lambda: all(accepts(each, PORT) for each in self.running), "the replicas")

    def kill(self, *addresses):
        """Gives the names that they had."""
        ended = {address: self.running.pop(address) for address in addresses}
        for address, (name, process) in ended.items():
            process.kill()
            self._network.leave(name, address)
        return [name for name, _ in ended.values()]


@pytest.fixture
def replicas(project, network, services):
    address = network.join("nginx")
    nginx = Nginx(services["nginx"], address, network.resolver)
    made = Replicas(project, network, address)
    yield made
    project.stop_host()
    made.kill(*made.running)
    print(f"--- nginx\n{nginx.output[-3000:]}")
    nginx.kill()


def last_called(project):
    return project.journal.read("call")[-1]["replica"]


def kill_after_the_effect(project, replicas):
    """A replica dies before it has responded. Another is there to be tried."""
    before = len(project.effects())
    project.journal.close("after-effect")
    project.submit(call("transfer", to="cut off"), id="cut off")
    attempt = project.host.begin("cut off", "task")
    project.journal.wait_for("effect", before + 1)
    replicas.kill(last_called(project))
    project.journal.open("after-effect")
    attempt.result(60)
    assert asked(project.run("cut off")).request_type == "reconcile"
    assert len(project.effects()) == before + 1


def test_a_calls_rounds_land_on_different_replicas_as_they_die(project, replicas):
    replicas.serve("durable", 8080, "research", "research")
    project.submit(call("joint_account"))
    for name in ("Ann", "Bob"):
        project.question()
        replicas.kill(last_called(project))
        if name == "Bob":
            replicas.start("research")  # At an address that nginx has never seen.
        project.answer(name=name)
    assert project.text() == "Ann and Bob"
    rounds = project.journal.read("round")
    assert [each["names"] for each in rounds] == [[], ["Ann"], ["Ann", "Bob"]]
    assert len({each["replica"] for each in rounds}) == 3
    assert project.effects("names") == [(["Ann", "Bob"],)]


def test_nginx_passes_on_only_a_call_that_no_replica_got(project, replicas):
    replicas.serve("plain", 8080, "research", "research")
    payee = "x" * 2**20  # More than nginx takes by default, and than it keeps in memory.
    project.submit(call("balance", account="ann"), call("transfer", to=payee))
    project.journal.close("turn-1")
    attempt = project.host.begin("job", "task")
    project.journal.wait_for("turn-1")
    replicas.kill(*replicas.running)
    project.journal.open("turn-1")
    attempt.result(60)
    assert (project.client.status("job").status, project.effects()) == ("queued", [])

    replicas.start("research", "research")
    project.text()
    assert project.effects("to") == [(payee,)]

    kill_after_the_effect(project, replicas)


def test_an_older_servers_sessions_stick_and_a_lost_one_is_opened_again(project, replicas):
    replicas.serve("older", 8081, "older-1", "older-2")

    # Each job has a session of its own, so both replicas get some.
    for n in range(16):
        project.submit(call("transfer", to=f"payee {n}"), id=f"job {n}")
        project.text(f"job {n}")
    calls = project.journal.read("call")
    assert {each["replica"] for each in calls} == set(replicas.running)
    assert len(calls) == len(project.effects()) == 16
    assert not project.journal.read("unknown-session")
    project.stop_host()

    # Its question comes in a stream, and the answer in a request of its own.
    project.submit(call("card"), call("transfer", to="after the loss"))
    project.question()
    project.answer(value="Ann")
    project.journal.close("turn-1")
    attempt = project.host.begin("job", "task")
    project.journal.wait_for("turn-1", 2)
    lost = replicas.kill(last_called(project))
    project.journal.open("turn-1")
    attempt.result(60)
    assert project.text() == "card for Ann; sent 10 to after the loss"
    assert project.events("session_replaced")
    assert len(project.effects()) == 18

    replicas.start(*lost)
    until(lambda: opens_on(replicas.url, *lost), "nginx to find the replica again")
    kill_after_the_effect(project, replicas)


def opens_on(url, name):
    client = {"name": "test", "version": "0"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    headers = {"Accept": "application/json, text/event-stream"}
    response = httpx2.post(url, json=request, headers=headers, trust_env=False)
    return response.headers["mcp-session-id"].startswith(f"{name}.")
