"""Starts the processes of `holdover up`, shows what they say, and ends them all."""

import contextlib
import re
import signal
import time
from collections.abc import Iterator, Sequence

from holdover.child_process import Child
from holdover.cli.addresses import LOOPBACK
from holdover.cli.flower.command import READY as FLOWER_READY
from holdover.cli.keys import login_link
from holdover.cli.serve import READY as INBOX_READY
from holdover.errors import HoldoverError
from holdover.producers.client import Client
from holdover.producers.terminal.hints import command_line
from holdover.producers.terminal.output import Styled, say

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_PAUSE_SECONDS = 0.1
# By the name of a child that has a page: its command, and how it says that it is ready.
_PAGES = {"flower": ("flower", FLOWER_READY), "inbox": ("serve", INBOX_READY)}
# What a worker gets beyond `shutdown_seconds`, to hand its jobs back and exit.
_EXIT_SECONDS = 10
# A start that takes longer than this shows its logs, which may say why.
_QUIET_START_SECONDS = 20


def living_workers(client: Client) -> set[tuple[str, int]]:
    """Each one's name, without the host that Celery adds to it, and its process ID."""
    alive = (worker for worker in client.workers() if worker.status == "alive")
    return {(worker.name, worker.pid) for worker in alive}


class Supervisor:
    def __init__(self, client: Client) -> None:
        self._client, self._config = client, client.config
        self._children: list[Child] = []
        self._signals: list[int] = []
        self._is_ready = False
        self._quiet_until = time.monotonic() + _QUIET_START_SECONDS

    def run(self, worker_names: Sequence[str], flower_port: int, inbox_port: int) -> None:
        with self._noting_signals():
            try:
                say(f"Starting {', '.join(worker_names)}, the inbox and Flower...")
                pages = [
                    self._start(name, _PAGES[name][0], f"--address={LOOPBACK}", f"--port={port}")
                    for name, port in {"flower": flower_port, "inbox": inbox_port}.items()
                ]
                workers = [self._start(name, "worker", f"--name={name}") for name in worker_names]
                while not (self._signals or self._is_ready):
                    self._look_at_start(pages, workers)
                    time.sleep(_PAUSE_SECONDS)
                while not self._signals:
                    self._relay()
                    if not self._children:
                        raise HoldoverError("Every process has ended. Run `holdover up` again.")
                    time.sleep(_PAUSE_SECONDS)
            finally:
                self._stop_all()

    def _start(self, name: str, command: str, *options: str) -> Child:
        if command != "flower":  # They would all want the config's port.
            options += ("--monitoring-port=0",)
        # -P keeps the user's files from shadowing libraries.
        holdover = ["-P", "-m", "holdover", "--config", str(self._config.path)]
        self._children.append(child := Child(name, [*holdover, command, *options]))
        return child

    def _look_at_start(self, pages: Sequence[Child], workers: Sequence[Child]) -> None:
        """Logs are held back until all are ready, so a fault that they share shows once."""
        for child in self._children:
            if ending := child.ending():
                self._remove(child)
                words = "\n".join(child.take()).strip() or f"It {ending}."
                raise HoldoverError(f"{child.name} could not start.\n{words}")
        alive = living_workers(self._client)
        self._is_ready = all(map(_address, pages)) and all(
            (w.name, w.pid) in alive for w in workers
        )
        if self._is_ready or time.monotonic() > self._quiet_until:
            for child in self._children:
                _show_log(child)
        if self._is_ready:
            self._announce(pages, workers)

    def _announce(self, pages: Sequence[Child], workers: Sequence[Child]) -> None:
        say()
        say(Styled("Holdover is up.", "green", bold=True))
        for worker in workers:
            say(f"  {worker.name:<10} pid {worker.pid}")
        for page in pages:
            say(f"  {page.name:<10} pid {page.pid}  ", Styled(_address(page), bold=True))
        say()
        say("Log in to the inbox, once:              ", Styled(login_link(self._config), bold=True))
        agent = next(iter(self._config.agents), "AGENT")
        submit = command_line(self._config, "submit", agent)
        say(f'In another terminal, submit a job:      {submit} "..." --wait')
        say(f"Kill a worker, and the job goes on:     kill -9 {workers[0].pid}")
        say("Ctrl-C stops everything.")
        say()

    def _relay(self, *, stopping: bool = False) -> None:
        for child in list(self._children):
            if ending := child.ending():
                self._remove(child)
            if self._is_ready:
                _show_log(child)
            if ending and not stopping:
                kind = _PAGES[child.name][0] if child.name in _PAGES else "worker"
                jobs = " Its jobs move to any other worker." if kind == "worker" else ""
                again = f"Start another with: {command_line(self._config, kind)}"
                say(Styled(f"{child.name} (pid {child.pid}) {ending}.{jobs} {again}", "yellow"))

    def _stop_all(self) -> None:
        try:
            for child in self._children:
                child.ask_to_stop()
            # A terminal that has hung up takes no output, and the workers still need their time.
            if self._is_ready and self._children:
                with contextlib.suppress(OSError):
                    say()
                    say("Stopping. Tool calls in flight may finish; Ctrl-C again kills them.")
            deadline = time.monotonic() + self._config.shutdown_seconds + _EXIT_SECONDS
            while self._children and time.monotonic() < deadline and not self._is_urged():
                with contextlib.suppress(OSError):
                    self._relay(stopping=True)
                time.sleep(_PAUSE_SECONDS)
        finally:
            for child in list(self._children):
                self._remove(child)

    def _is_urged(self) -> bool:
        """A closing terminal sends SIGHUP more than once, which is no sign of impatience."""
        return any(number != signal.SIGHUP for number in self._signals[1:])

    def _remove(self, child: Child) -> None:
        self._children.remove(child)
        child.kill()

    @contextlib.contextmanager
    def _noting_signals(self) -> Iterator[None]:
        """An exception from a handler could come between a child's start and its being listed."""
        earlier = {
            number: signal.signal(number, lambda number, _: self._signals.append(number))
            for number in _STOP_SIGNALS
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN  # nohup
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)


def _address(page: Child) -> str:
    """Empty until it is ready. The line may be within a JSON record."""
    found = re.search(re.escape(_PAGES[page.name][1]) + r'([^"\n]+)', "\n".join(page.first_lines))
    return found[1] if found else ""


def _show_log(child: Child) -> None:
    for line in child.take():
        if line.strip():
            say(Styled(f"{child.name:<9}| ", dim=True), line.expandtabs())
