"""Jobs on servers that others wrote. The first run installs them into .cache/."""

import signal
import subprocess

import pytest

from tests.support.project import asked, call, completed
from tests.support.services import program
from tests.tasks.mcp.installs import from_npm, from_pypi

EVERYTHING = "@modelcontextprotocol/server-everything@2026.8.31"
FILESYSTEM = "@modelcontextprotocol/server-filesystem@2026.8.31"
GIT = "mcp-server-git==2026.10.19"


@pytest.fixture(scope="module")
def node_servers():
    return from_npm("node-servers", EVERYTHING, FILESYSTEM) / "node_modules/.bin"


def test_everythings_question_outlives_its_worker_and_its_server(project, use, node_servers):
    use(command=str(node_servers / "mcp-server-everything"), args=["stdio"])
    first = project.worker("first")
    project.submit(call("trigger-elicitation-request"))
    assert asked(project.wait()).request_type == "form"
    first.send(signal.SIGKILL)
    first.wait()
    project.answer(name="Ada Lovelace")
    project.worker("second")
    assert "Ada Lovelace" in completed(project.wait())
    assert [each["worker"] for each in project.events("claimed")] == ["first", "second"]


def test_everythings_content_and_progress(project, use, node_servers):
    use(command=str(node_servers / "mcp-server-everything"), args=["stdio"])
    project.submit(
        call("get-tiny-image"),
        call("get-resource-links", count=1),
        call("get-structured-content", location="Chicago"),
        call("trigger-long-running-operation", duration=0.2, steps=2),
    )
    _, links, weather, _ = project.text().split("; ")
    assert "[A link to demo://" in links
    assert "temperature" in weather
    assert not any(each["is_error"] for each in project.events("call_returned"))
    assert project.events("call_progress")[0]["total"] == 2


def test_filesystem_writes_only_what_was_approved(project, use, node_servers):
    note = project.folder / "note.txt"
    server = str(node_servers / "mcp-server-filesystem")
    use(command=server, args=["."], tools={"write_file": {"approval": True}})
    project.submit(
        call("write_file", path=str(note), content="draft"), call("read_text_file", path=str(note))
    )
    project.question()
    assert not note.exists()
    project.answer(content="final")
    assert project.text().endswith("; final")


def test_git_makes_one_commit(project, use):
    repository = project.folder / "repository"
    git = [program("git", "git"), "-C", repository]
    repository.mkdir()
    subprocess.run([*git, "init", "--quiet"], check=True)
    (repository / "a.txt").write_text("a")
    server = from_pypi("git-server", GIT) / "bin/mcp-server-git"
    use(command=str(server), tools={"git_commit": {"approval": True}})
    project.submit(
        call("git_add", repo_path=str(repository), files=["a.txt"]),
        call("git_commit", repo_path=str(repository), message="Add a"),
    )
    project.question()
    project.stop_host()
    project.answer()
    project.text()
    assert subprocess.check_output([*git, "log", "--format=%s"], text=True) == "Add a\n"
