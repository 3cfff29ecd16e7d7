"""A scratch Holdover project on loopback, and every process that is started for it."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import pytest
import tomli_w

from benchmarks.forks import Fork
from benchmarks.interrupts import uninterrupted
from holdover import Client
from holdover.config import load_config
from holdover.ledger.auth import identities
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from tests.support.processes import Process
from tests.support.services import Postgres, Redis

CHECKOUT = Path(__file__).parents[1]


class Stack:
    """Leaving the `with` block ends its processes and, as a rule, removes its folder."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="holdover-benchmark-"))
        self.config = self.folder / "holdover.toml"
        self.keep_folder = False
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with uninterrupted():
            self._cleanup.close()
            if self.keep_folder or isinstance(error, Exception):
                print(f"The logs are in {self.folder}", file=sys.stderr)
            else:
                shutil.rmtree(self.folder, ignore_errors=True)  # SQLite may remove files meanwhile.

    def close_at_exit(self, close: Callable[[], object]) -> None:
        self._cleanup.callback(close)

    def start_services(self) -> tuple[Postgres, Redis]:
        try:
            with uninterrupted():
                postgres = Postgres()
                self._cleanup.callback(postgres.remove)
                redis = Redis(self.folder)
                self._cleanup.callback(redis.kill)
        except pytest.skip.Exception as missing:
            sys.exit(str(missing))
        return postgres, redis

    def configure(self, settings: dict[str, Any]) -> Client:
        """Write `holdover.toml`, and make the ledger."""
        self.config.write_text(tomli_w.dumps(settings))
        config = load_config(self.config)
        with contextlib.closing(Database(config)) as database:
            schema.migrate(database)
        return self._cleanup.enter_context(Client(config))

    def langgraph_file(self, **graphs: str) -> str:
        """Write a `langgraph.json`, which turns the Agent Server's API on. Returns its name."""
        project = {"dependencies": ["."], "graphs": graphs}
        (self.folder / "langgraph.json").write_text(json.dumps(project))
        return "langgraph.json"

    def operator_key(self) -> str:
        with contextlib.closing(Database(load_config(self.config))) as database:
            return database.write(identities.create_key, "operator", None, None)[1]

    def serve(self, port: int, **variables: str) -> Process:
        """`holdover serve`. Returns once it listens."""
        command = ["serve", "--config", self.config, "--port", port]
        server = self.spawn("serve", "holdover", *command, **variables)
        server.wait_for_port(port)
        return server

    def worker(self, name: str, *options: str, **variables: str) -> Process:
        """`holdover worker`, as a user starts it. It logs "worker ready"."""
        command = ["worker", "--config", self.config, "--name", name, *options]
        return self.spawn(name, "holdover", *command, **variables)

    def spawn(self, name: str, module: str, *args: object, **variables: str) -> Process:
        """`python -m MODULE`. Unlike a fork, it holds only what it imports itself."""
        return self.run(name, [sys.executable, "-m", module, *args], variables)

    def run(
        self, name: str, command: list[object], variables: dict[str, str], cwd: Path | None = None
    ) -> Process:
        """Any program, with the checkout on its import path."""
        environment = os.environ | variables | {"PYTHONPATH": str(CHECKOUT)}
        with uninterrupted():
            process = Process(command, self.folder / f"{name}.log", env=environment, cwd=cwd)
            self._cleanup.callback(process.kill)
        return process

    def forked_worker(self, name: str, concurrency: int) -> Fork:
        """The same worker, for benchmarks that need many and do not measure their start."""
        return self.fork(name, "benchmarks.preloaded:work", self.config, name, concurrency)

    def fork(self, name: str, function: str, *args: Any) -> Fork:
        with uninterrupted():
            process = Fork(self.folder / f"{name}.log", function, *args)
            self._cleanup.callback(process.kill)
        return process
