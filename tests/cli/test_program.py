import os
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

from holdover.cli.program import program
from tests.cli.fake_worker import form
from tests.cli.fixtures import HOLDOVER
from tests.support.processes import free_port

COMMANDS = [command.name for command in program.registered_commands]


def test_version(run):
    assert run("--version").out == f"holdover {version('holdover')}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(run, command):
    ran = run(command, "--help")
    assert (ran.code, "Usage" in ran.out) == (0, True)


@pytest.mark.parametrize("words", ["status op", "submit clerk hi", "worker", "up", "flower"])
def test_without_a_config_a_command_says_how_to_make_one(run, words):
    assert "holdover init" in run(*words.split()).refusal


def test_config_may_stand_before_or_after_the_command(run, fake_worker, monkeypatch):
    fake_worker.submit()
    monkeypatch.chdir("/")
    config = ("--config", fake_worker.client.config.path)
    assert (
        run(*config, "status", "op", "--json").json == run("status", "op", "--json", *config).json
    )
    assert run("--config", "missing.toml", "status", "op", *config).code == 0


def test_a_printed_command_works_from_the_same_shell(run, fake_worker, monkeypatch):
    fake_worker.ask(form(), user="Ann O'Neil")
    monkeypatch.chdir("/")
    shown = run("questions", "--config", fake_worker.client.config.path, "--user", "Ann O'Neil").out
    (line,) = [line for line in shown.splitlines() if " decline" in line]
    assert run(*shlex.split(line, comments=True)[1:]).code == 0
    assert fake_worker.complete() == [("decline", {})]


def test_an_unreachable_database_is_one_message_without_its_password(run, folder):
    address = f"postgresql://user:secret@127.0.0.1:{free_port()}/ledger"
    (folder / "holdover.toml").write_text(f'database = "{address}"')
    refusal = run("list").refusal
    assert "Cannot use the database" in refusal
    assert "secret" not in refusal


def test_migrate_says_whether_it_changed_anything(run, folder, database_url):
    (folder / "holdover.toml").write_text(f'database = "{database_url}"')
    assert run("migrate", "--json").json["changed"] is True
    assert "already up to date" in run("migrate").out
    assert run("list", "--json").json == []


def test_a_closed_pipe_is_no_error_to_report(fake_worker):
    fake_worker.submit()
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*HOLDOVER, "history", "op"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


def libraries_loaded_by(*commands):
    code = f"""
import sys
from holdover.cli import main
for words in {commands!r}:
    try:
        main(words.split())
    except SystemExit as ended:
        assert ended.code == 0, words
print(*{{name.partition(".")[0] for name in sys.modules}})
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_status_loads_no_slow_library_that_it_can_do_without(fake_worker):
    fake_worker.ask(form())
    slow = {"rich", "celery", "kombu", "jsonschema", "alembic", "flower", "tornado", "structlog"}
    assert not libraries_loaded_by("status op", "status op --json") & slow


def test_producers_load_neither_langchain_nor_mcp(fake_worker):
    question_id = fake_worker.ask(form())
    loaded = libraries_loaded_by(
        "submit clerk hi",
        "questions",
        f"answer {question_id} decline",
        "cancel op",
        "history op",
        "watch op",
        "list",
        "workers",
        "migrate",
    )
    assert not {name for name in loaded if name.startswith(("langchain", "langgraph"))}
    assert not loaded & {"mcp", "fastmcp"}
