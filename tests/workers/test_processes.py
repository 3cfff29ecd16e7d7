"""`holdover worker --processes`, with real processes and signals."""

import os
import signal

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from holdover.workers.names import numbered_name
from holdover.workers.processes.supervisor import next_backoff_seconds
from tests.support.processes import accepts, free_port, until
from tests.support.project import call, completed


def supervise(project, *options):
    words = ["worker", "--name", "w", "--processes", 2, *options]
    return project.spawn("supervisor", "holdover", *words)


def having(project, status):
    return {each.name: each for each in project.client.workers() if each.status == status}


def total(port, name):
    families = text_string_to_metric_families(get(port, "/metrics").text)
    return sum(each.value for family in families for each in family.samples if each.name == name)


def get(port, path):
    return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False)


def test_a_dead_process_is_started_again_and_one_port_speaks_for_all(project):
    port = free_port()
    supervisor = supervise(project, "--concurrency", 3, "--monitoring-port", port)
    until(lambda: accepts(port) and get(port, "/ready").is_success, "both processes")
    first = having(project, "alive")
    assert {name: each.concurrency for name, each in first.items()} == {"w-1": 3, "w-2": 3}
    assert total(port, "holdover_worker_slots") == 6
    started_at = total(port, "process_start_time_seconds")
    project.submit(call("balance", account="a"))
    completed(project.wait())
    until(lambda: total(port, "holdover_attempts_total") == 1, "the count")

    for each in first.values():
        os.kill(each.pid, signal.SIGKILL)
    until(lambda: get(port, "/ready").text == "0 of 2 processes are running\n", "the deaths")
    assert get(port, "/health").is_success
    assert total(port, "holdover_worker_slots") == 0
    project.submit(call("balance", account="a"), id="next")
    completed(project.wait("next"))
    until(lambda: get(port, "/ready").is_success and total(port, "holdover_attempts_total") == 2)
    assert total(port, "holdover_tool_call_duration_seconds_count") == 2
    assert total(port, "holdover_process_restarts_total") == 2
    assert total(port, "process_start_time_seconds") == started_at
    assert "was killed by signal 9, and will be started again" in supervisor.output

    supervisor.send(signal.SIGTERM)
    assert supervisor.wait() == 0
    assert having(project, "alive") == {}


def test_the_workers_of_a_killed_supervisor_stop(project):
    supervisor = supervise(project)
    until(lambda: supervisor.output.count("worker ready") == 2, "both processes")
    supervisor.send(signal.SIGKILL)
    until(lambda: not having(project, "alive"), "the workers to stop")


def test_processes_that_cannot_start_end_the_command_with_one_message(project):
    project.agent["factory"] = "no_module:build"
    supervisor = supervise(project)
    assert supervisor.wait() == 1
    (message,) = supervisor.output.splitlines()
    assert "no_module" in message


@pytest.mark.parametrize(
    ("last", "ran", "seconds"), [(0, 1, 0.5), (0.5, 1, 1), (16, 1, 30), (30, 61, 0.5)]
)
def test_the_backoff_doubles_until_a_process_has_run_for_a_minute(last, ran, seconds):
    assert next_backoff_seconds(last, ran) == seconds


def test_a_processs_number_comes_before_the_host_in_its_name():
    assert numbered_name("mail@host", 2) == "mail-2@host"
