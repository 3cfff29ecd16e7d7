"""The life of a server that is a child process."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.processes import until
from tests.support.project import call, completed
from tests.tasks.mcp.conftest import RAW

pytestmark = pytest.mark.usefixtures("raw_stdio")


def alive(pids):
    listing = ["ps", "-o", "stat=", "-p", ",".join(map(str, pids))]
    states = subprocess.run(listing, capture_output=True, text=True).stdout.split()
    return sum(not state.startswith("Z") for state in states)


def test_a_script_gets_its_folder_and_its_variables(project):
    (project.folder / "inner").mkdir()
    (project.folder / "server.env").write_text("SETTING='from a file'\n")
    project.server.update(cwd="inner", env_file="server.env")
    project.submit(call("setting"))
    assert project.text() == "from a file in inner"


def test_a_server_that_dies_is_started_again_and_its_call_is_not_repeated(project):
    project.submit(call("pids"), call("die"), call("pids"), thread="chat")
    assert project.question().request_type == "reconcile"  # Though its child holds its pipes.
    project.answer("done", result="died")
    first, _, second = project.text().split("; ")
    until(lambda: not alive(json.loads(first)), "the dead server's child to end")
    assert alive(json.loads(second)) == 2
    assert project.effects("name") == [("pids",), ("die",), ("pids",)]


def test_a_server_that_dies_while_idle_leaves_no_call_in_doubt(project):
    project.submit(call("pids"), thread="chat")
    pids = json.loads(project.text())
    os.kill(pids[0], signal.SIGKILL)
    until(lambda: not alive(pids), "the server and its child to end")
    project.submit(call("setting"), id="next", thread="chat")
    assert "; None in" in project.text("next")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_nothing_outlives_the_worker_though_it_ignores_eof_and_sigterm(project, ending):
    # As under npx, the server is not the worker's own child.
    project.server.update(command="sh", args=["-c", 'python3 "$0" stubborn; true', str(RAW)])
    worker = project.worker("only")
    project.submit(call("pids"))
    pids = json.loads(completed(project.wait()))
    assert alive(pids) == 2
    worker.send(ending)
    until(lambda: not alive(pids), "the server and its child to end", seconds=20)
