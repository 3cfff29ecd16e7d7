"""The demo's own stack: an MCP server and workers, in a temporary folder."""

import os
import socket
from collections.abc import Callable
from typing import TypeVar

from holdover.child_process import Child
from holdover.config import CONFIG_VARIABLE, FILE_NAME
from holdover.demo.counts import Counts, fetch_counts
from holdover.demo.errors import DemoFailed
from holdover.demo.project import write_config
from holdover.producers.client import Client
from holdover.scratch.workspace import Workspace, until

T = TypeVar("T")

_HOST = "127.0.0.1"
_PATIENCE_SECONDS = 150


class Stack:
    def __init__(self, workspace: Workspace, model: str | None) -> None:
        self.workers: dict[str, Child] = {}
        self._workers_started = 0
        self._workspace = workspace
        # A real model may read very little, and the script has finished two reads by the third.
        read_to_hold = 1 if model else 3
        # The socket is bound here and inherited, so that no other process can take the port.
        with socket.create_server((_HOST, 0)) as listener:
            self._port: int = listener.getsockname()[1]
            command = ["holdover.demo.server", str(listener.fileno()), str(read_to_hold)]
            self.server = self._start("mcp-server", command, listener.fileno())
        self.url = f"http://{_HOST}:{self._port}/mcp"
        self.client = workspace.exits.enter_context(
            Client(write_config(workspace.folder, self.url, model))
        )

    def start_workers(self, count: int) -> list[Child]:
        """Start them side by side, and return once they are at work."""
        names = [f"worker-{self._workers_started + n + 1}" for n in range(count)]
        self._workers_started += count
        for name in names:
            self.workers[name] = self._start(name, ["holdover", "worker", "--name", name])
        self.until(
            lambda: set(names) <= {w.name for w in self.client.workers() if w.status == "alive"},
            " and ".join(names) + " to start",
        )
        return [self.workers[name] for name in names]

    def kill_worker(self, name: str) -> Child:
        self.workers[name].kill()
        return self.workers.pop(name)

    def counts(self) -> Counts:
        try:
            return fetch_counts(_HOST, self._port)
        except OSError as error:
            raise DemoFailed(
                f"The demo's MCP server does not answer ({error}):\n{self.server.last_words()}"
            ) from None

    def until(self, condition: Callable[[], T | None], what: str) -> T:
        return until(condition, what, [self.server, *self.workers.values()], _PATIENCE_SECONDS)

    def _start(self, name: str, arguments: list[str], *descriptors: int) -> Child:
        folder = self._workspace.folder
        exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        no_proxy = ",".join(filter(None, [exempt, _HOST]))
        variables = {
            CONFIG_VARIABLE: str(folder / FILE_NAME),
            "TMPDIR": str(folder),
            "NO_PROXY": no_proxy,
            "no_proxy": no_proxy,
        }
        return self._workspace.start(
            name, arguments, cwd=folder, variables=variables, descriptors=descriptors
        )
