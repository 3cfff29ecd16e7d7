"""A Holdover project in a test's folder, with workers in this process or in their own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import tomli_w

from holdover import Client, Status
from holdover.config import load_config
from tests.support.journal import Journal
from tests.support.processes import Process, free_port, until

ROOT = Path(__file__).parents[2]


def environment():
    return os.environ | {"PYTHONPATH": str(ROOT)}


def call(tool, **arguments):
    return {"name": f"bank__{tool}", "args": arguments}


class Bank:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.start()

    def start(self):
        command = [sys.executable, "-m", "tests.support.bank", self.port]
        self.process = Process(command, self.folder / "bank.log", env=environment())
        self.process.wait_for_port(self.port)

    def kill(self):
        self.process.kill()

    def restart(self):
        self.kill()
        self.start()


class Project:
    """Change `settings`, `server` and `agent` at any time: the next worker reads them anew."""

    def __init__(self, folder, bank):
        self.folder = folder
        self.journal = Journal(folder)
        self.server = {"url": bank.url, "headers": {"x-journal": str(folder)}}
        self.agent = {"factory": "tests.support.teller:build", "servers": ["bank"]}
        self.settings = {"servers": {"bank": self.server}, "agents": {"teller": self.agent}}
        self.processes = []
        self._client = self._host = self._hosted = None

    def config(self):
        (self.folder / "holdover.toml").write_text(tomli_w.dumps(self.settings))
        return load_config(self.folder / "holdover.toml")

    @property
    def client(self):
        if self._client is None:
            from holdover.ledger.connection import schema
            from holdover.ledger.connection.database import Database

            database = Database(self.config())
            schema.migrate(database)
            database.close()
            self._client = Client(self.config())
        return self._client

    def plan(self, *turns):
        """A turn is one call, or a list of calls that are made together."""
        turns = [turn if isinstance(turn, list) else [turn] for turn in turns]
        return json.dumps({"journal": str(self.folder), "turns": turns})

    def submit(self, *turns, id="job", **options):
        return self.client.submit("teller", self.plan(*turns), operation_id=id, **options)

    def answer(self, action="accept", id="job", **content):
        (question,) = self.client.status(id).questions
        self.client.answer(question.question_id, action, content)

    def effects(self, *keys):
        found = self.journal.read("effect")
        return [tuple(each[key] for key in keys) for each in found] if keys else found

    def events(self, kind, id="job"):
        return [event.data for event in self.client.history(id) if event.kind == kind]

    # A worker in this process, which takes no messages: the test says what it runs

    @property
    def host(self):
        from holdover.workers.host import Host

        if self._hosted != (wanted := repr(self.settings)):
            self.stop_host()
            self._host, self._hosted = Host(self.config(), "in-process", 8), wanted
            self._host.start()
        return self._host

    def stop_host(self):
        if self._host:
            self._host.close()
        self._host = self._hosted = None

    def _offer(self, id):
        return self.host.begin(id, "task").result()

    def attempt(self, id="job"):
        """Wait until the operation is due, and run one attempt."""
        before = self.client.status(id).attempts
        until(lambda: self._offer(id) and self.client.status(id).attempts > before)
        return self.client.status(id)

    def run(self, id="job"):
        """Run attempts until the operation ends or asks."""
        until(lambda: self._offer(id) and self.client.status(id).status.settled)
        return self.client.status(id)

    def text(self, id="job"):
        return completed(self.run(id))

    def question(self, id="job"):
        return asked(self.run(id))

    def error(self, id="job"):
        operation = self.run(id)
        assert operation.status is Status.FAILED, operation
        return operation.error.message

    # Real workers

    def spawn(self, name, *command, **variables):
        self.client  # noqa: B018 - the ledger must exist
        self.config()
        options = {"cwd": self.folder, "env": environment() | variables}
        process = Process([sys.executable, "-m", *command], self.folder / f"{name}.log", **options)
        self.processes.append(process)
        return process

    def command(self, *words):
        self.config()
        command = [sys.executable, "-m", "holdover", *map(str, words)]
        options = {"cwd": self.folder, "env": environment(), "stdin": subprocess.DEVNULL}
        return subprocess.run(command, capture_output=True, text=True, **options)

    def worker(self, name, concurrency=4):
        return self.spawn(name, "holdover", "worker", "--name", name, "--concurrency", concurrency)

    def ready(self, *workers):
        until(lambda: all("worker ready" in worker.output for worker in workers), "workers")

    def wait(self, id="job"):
        return self.client.wait(id, timeout=90)

    def close(self):
        for process in self.processes:
            process.kill()
            print(f"--- {process.log.name}\n{process.output[-3000:]}")
        self.stop_host()
        if self._client:
            self._client.close()


def completed(operation):
    assert operation.status is Status.COMPLETED, operation
    return operation.result.text


def asked(operation):
    assert operation.status is Status.WAITING, operation
    (question,) = operation.questions
    return question
