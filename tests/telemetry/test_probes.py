import socket
import threading

import pytest

from holdover.errors import HoldoverError
from holdover.producers.web import cached_query
from holdover.workers.maintenance import loop_watchdog
from tests.support.processes import free_port, until
from tests.telemetry.instruments import Scrape, statuses


@pytest.fixture
def port(project):
    project.settings |= {"monitoring": {"port": free_port()}, "lease_seconds": 1}
    return project.settings["monitoring"]["port"]


def test_without_its_database_a_process_is_healthy_not_ready_and_shows_no_stale_gauge(
    project, web, port, postgres
):
    project.settings["database"], api_port = postgres.new_database(), free_port()
    api = project.spawn(
        "api", "holdover", "serve", "--port", web.port, "--monitoring-port", api_port
    )
    project.host  # noqa: B018 - starts it
    api.wait_for_port(api_port)

    def all_say(*wanted):
        return all(statuses(each) == wanted for each in (web.port, api_port, port))

    until(lambda: all_say(200, 200))
    assert Scrape(api_port)("workers") == 1
    postgres.crash()
    try:
        until(lambda: all_say(200, 503))
        scrape = Scrape(api_port)
    finally:
        postgres.start()
    assert scrape("ledger_up") == scrape("ready") == 0
    assert "holdover_operations" not in scrape.names
    until(lambda: all_say(200, 200))


def test_a_worker_whose_loop_is_blocked_is_unhealthy(project, port, monkeypatch):
    monkeypatch.setattr(loop_watchdog, "UNHEALTHY_STALL_SECONDS", 0.7)
    released = threading.Event()
    project.host._loop.call_soon_threadsafe(released.wait)
    try:
        until(lambda: statuses(port) == (503, 503))
    finally:
        released.set()
    until(lambda: statuses(port) == (200, 200))


def test_a_busy_port_is_refused_with_advice(project, port):
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(HoldoverError, match=f"port {port}: .* --monitoring-port of its own"),
    ):
        project.host  # noqa: B018


def test_a_ledger_that_hangs_is_asked_once_and_holds_up_no_scrape(monkeypatch):
    monkeypatch.setattr(cached_query, "_PATIENCE_SECONDS", 0.01)
    asked, released = [], threading.Event()
    query = cached_query.CachedQuery(lambda: asked.append(1) or released.wait(), 600, 600)
    assert [query.get() for _ in range(3)] == [None] * 3
    released.set()
    until(query.get)
    assert query.get()
    assert asked == [1]
