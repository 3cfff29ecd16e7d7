"""Fixtures that run commands, for the tests of the command line and of the producers."""

import io
import json
import logging
import sys
from dataclasses import dataclass
from unittest import mock

import pytest

from holdover.cli import main
from holdover.config import load_config
from tests.cli.fake_worker import FakeWorker
from tests.cli.pseudo_terminal import PseudoTerminal
from tests.support.processes import Process

HOLDOVER = [sys.executable, "-m", "holdover"]
CONFIG = '[agents.clerk]\nmodel = "openai:unused"\n\n[agents.other]\nmodel = "openai:unused"\n'


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        assert (self.code, self.out) == (1, "")
        assert len(self.err.splitlines()) == 1, self.err
        return self.err


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def fake_worker(folder):
    (folder / "holdover.toml").write_text(CONFIG)
    fake_worker = FakeWorker(load_config())
    yield fake_worker
    fake_worker.close()


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a command in this process."""

    def run(*words, stdin=b""):
        stream = io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer sets its own.
        # `serve` would leave a handler on this test's stderr, which is closed after the test.
        own_handlers = mock.patch.object(logging.root, "handlers", [*logging.root.handlers])
        with own_handlers, pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def spawn(folder):
    """Starts a command in a process of its own."""
    started = []

    def spawn(*words):
        started.append(Process([*HOLDOVER, *words], folder / f"{len(started)}.log"))
        return started[-1]

    yield spawn
    for process in started:
        process.popen.terminate()  # `up` must get the chance to end its children.
        try:
            process.wait()
        finally:
            process.kill()


@pytest.fixture
def on_terminal():
    """Starts a command on a pseudo-terminal."""
    started = []

    def on_terminal(*words):
        started.append(PseudoTerminal([*HOLDOVER, *words]))
        return started[-1]

    yield on_terminal
    for terminal in started:
        terminal.close()
