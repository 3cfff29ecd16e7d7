"""The demo's own stack: a temporary folder, an MCP server and workers."""

import contextlib
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn, TypeVar

from holdover.demo.child import Child
from holdover.demo.errors import DemoFailed
from holdover.demo.project import write_config
from holdover.demo.tally import Tally, fetch_tally
from holdover.producers.client import Client

T = TypeVar("T")

_HOST = "127.0.0.1"
_PATIENCE_SECONDS = 150
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stage:
    def __init__(self, folder: Path, model: str | None, exits: contextlib.ExitStack) -> None:
        self.workers: dict[str, Child] = {}
        self._workers_started = 0
        self._folder, self._exits = folder, exits
        # A real model may read very little, and the script has finished two reads by the third.
        read_to_hold = 1 if model else 3
        # Bound here and handed down, so that nobody can take the port in between.
        with socket.create_server((_HOST, 0)) as listener:
            self._port: int = listener.getsockname()[1]
            command = ["holdover.demo.server", str(listener.fileno()), str(read_to_hold)]
            self.server = self._start("mcp-server", command, listener.fileno())
        self.url = f"http://{_HOST}:{self._port}/mcp"
        self.client = exits.enter_context(Client(write_config(folder, self.url, model)))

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

    def tally(self) -> Tally:
        try:
            return fetch_tally(_HOST, self._port)
        except OSError as error:
            raise DemoFailed(
                f"The demo's MCP server does not answer ({error}):\n{self.server.last_words()}"
            ) from None

    def until(self, condition: Callable[[], T | None], what: str) -> T:
        """The first true value of `condition()`, unless a process ends that nobody killed."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (value := condition()):
            for child in (self.server, *self.workers.values()):
                if child.has_ended:
                    raise DemoFailed(f"{child.name} stopped. {child.why_it_ended()}")
            if time.monotonic() > deadline:
                logs = "".join(f"\n{w.name}:\n{w.last_words()}" for w in self.workers.values())
                raise DemoFailed(f"The demo waited {_PATIENCE_SECONDS} s for {what}.{logs}")
            time.sleep(0.1)
        return value

    def _start(self, name: str, arguments: list[str], *descriptors: int) -> Child:
        with _signals_put_off():
            child = Child(name, arguments, self._folder, descriptors)
            self._exits.callback(child.kill)
        return child


@contextlib.contextmanager
def open_stage(model: str | None) -> Iterator[Stage]:
    """However the block ends, no process and no file is left."""
    exits = contextlib.ExitStack()
    with _handling_signals(_leave):
        try:
            with _signals_put_off():
                folder = exits.enter_context(tempfile.TemporaryDirectory(prefix="holdover-demo-"))
            yield Stage(Path(folder), model, exits)
        finally:
            with _signals_put_off():
                exits.close()


def _leave(number: int) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextlib.contextmanager
def _signals_put_off() -> Iterator[None]:
    received: list[int] = []
    with _handling_signals(received.append):
        yield
    if received:
        _leave(received[0])


@contextlib.contextmanager
def _handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    before = {each: signal.signal(each, lambda n, _: handle(n)) for each in _ENDING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
