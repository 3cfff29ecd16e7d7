"""Starts the processes of `holdover up`, shows what they say, and ends them all."""

import contextlib
import itertools
import os
import re
import time

from holdover.child_process import Child
from holdover.cli.addresses import LOOPBACK
from holdover.cli.flower.command import READY as FLOWER_READY
from holdover.cli.keys import login_link
from holdover.cli.serve import READY as INBOX_READY
from holdover.cli.up.client_key import client_key
from holdover.config import Config
from holdover.errors import HoldoverError
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.producers.client import Client
from holdover.producers.terminal.hints import command_line
from holdover.producers.terminal.output import Styled, say
from holdover.supervision import PAUSE_SECONDS, BaseSupervisor

# For each child that serves web pages, its command and the words that announce its address.
_PAGES = {"flower": ("flower", FLOWER_READY), "inbox": ("serve", INBOX_READY)}
# A start that takes longer than this shows its logs, which may say why.
_QUIET_START_SECONDS = 20


class Supervisor(BaseSupervisor):
    def __init__(self, flower_port: int, inbox_port: int) -> None:
        super().__init__()
        self._ports = {"flower": flower_port, "inbox": inbox_port}
        self._open = contextlib.ExitStack()
        # These children are not yet known to be ready.
        self._starting: list[Child] = []
        self._was_up = False

    def run(self, config: Config, worker_count: int) -> None:
        # The children stop when the pipe's other end closes, as it does if this process is killed.
        self._lifeline, own_end = os.pipe()
        with open(self._lifeline, "rb"), open(own_end, "wb"), self._open:
            self._use(config)
            self._worker_names = self._unused_names(worker_count)
            say(f"Starting {', '.join(self._worker_names)}, the inbox and Flower...")
            self._run_children()

    def _supervise(self) -> None:
        self._start_missing()
        while not self._signals:
            if self._starting:
                self._look_at_start()
            self._relay()
            if not self._children:
                raise HoldoverError("Every process has ended. Run `holdover up` again.")
            time.sleep(PAUSE_SECONDS)

    def _use(self, config: Config) -> None:
        with contextlib.closing(Database(config)) as database:
            if schema.migrate(database):
                say(f"The ledger in {database.address} is now up to date.")
        self._open.close()
        self._client, self._config = self._open.enter_context(Client(config)), config

    def _living_workers(self) -> set[tuple[str, int]]:
        """Returns each live worker's name, without Celery's host suffix, and its process ID."""
        alive = (worker for worker in self._client.workers() if worker.status == "alive")
        return {(worker.name, worker.pid) for worker in alive}

    def _unused_names(self, count: int) -> list[str]:
        """Picks names that no live worker has, because Flower would merge two namesakes."""
        used = {name for name, _ in self._living_workers()}
        names = (f"worker-{number}" for number in itertools.count(1))
        return list(itertools.islice((name for name in names if name not in used), count))

    def _start_missing(self) -> None:
        self._quiet_until = time.monotonic() + _QUIET_START_SECONDS
        running = {child.name for child in self._children}
        for name, port in self._ports.items():
            if name not in running:
                self._start(name, _PAGES[name][0], f"--address={LOOPBACK}", f"--port={port}")
        for name in self._worker_names:
            if name not in running:
                self._start(name, "worker", f"--name={name}")

    def _start(self, name: str, command: str, *options: str) -> None:
        if command != "flower":  # Otherwise all would try to open the config's monitoring port.
            options += ("--monitoring-port=0",)
        shared = [f"--config={self._config.path}", f"--lifeline={self._lifeline}"]
        program, descriptors = self._program(name)
        # -P keeps the user's files from shadowing libraries.
        child = Child(
            name,
            ["-P", "-m", *program, *shared, command, *options],
            env=self._variables_for(name),
            descriptors=[self._lifeline, *descriptors],
        )
        self._children.append(child)
        self._starting.append(child)

    def _program(self, name: str) -> tuple[list[str], list[int]]:
        """The module that runs a child's command, with its arguments, and what it inherits."""
        return ["holdover"], []

    def _variables_for(self, name: str) -> dict[str, str]:
        """A child's environment. Flower runs no project code, so it gets no project variables."""
        return os.environ | ({} if name == "flower" else self._config.development_variables)

    def _look_at_start(self) -> None:
        """Checks the starting children.

        Their logs are held back until all are ready, so that an error that they share is shown
        once.
        """
        for child in self._starting:
            if ending := child.ending():
                self._remove(child)
                words = "\n".join(child.take()).strip() or f"It {ending}."
                raise HoldoverError(f"{child.name} could not start.\n{words}")
        alive = self._living_workers()
        is_ready = all(
            _address(child) if child.name in _PAGES else (child.name, child.pid) in alive
            for child in self._starting
        )
        if is_ready or time.monotonic() > self._quiet_until:
            for child in self._starting:
                self._show_log(child)
        if is_ready:
            self._announce()
            self._starting, self._was_up = [], True

    def _announce(self) -> None:
        pages = [child for child in self._children if child.name in _PAGES]
        workers = [child for child in self._children if child not in pages]
        say()
        say(Styled("Holdover is up.", "green", bold=True))
        for worker in workers:
            say(f"  {worker.name:<10} pid {worker.pid}")
        for page in pages:
            say(f"  {page.name:<10} pid {page.pid}  ", Styled(_address(page), bold=True))
        say()
        self._announce_api(_address(next(page for page in pages if page.name == "inbox")))
        say("Log in to the inbox (one-time link):    ", Styled(login_link(self._config), bold=True))
        agent = next(iter(self._config.agents), "AGENT")
        submit = command_line(self._config, "submit", agent)
        say(f'In another terminal, submit a job:      {submit} "..." --wait')
        say(f"Kill a worker, and the job continues:   kill -9 {workers[0].pid}")
        say("Ctrl-C stops everything.")
        say()

    def _announce_api(self, address: str) -> None:
        if (project := self._config.langgraph) is None:
            return
        address += project.http.mount_prefix
        say("Point LangGraph's clients at:           ", Styled(address, bold=True))
        say(f"Their assistant ID is one of:           {', '.join(project.graphs)}")
        if project.auth:
            say(f"They log in through your own Auth:      {project.auth.path}")
        else:
            key = client_key(self._config)
            say("Give them this API key:                 ", Styled(key, bold=True))
        say()

    def _relay(self, *, stopping: bool = False) -> None:
        for child in list(self._children):
            is_starting = child in self._starting
            if is_starting and not stopping:
                continue
            if ending := child.ending():
                self._remove(child)
            if not is_starting:
                self._show_log(child)
            if ending and not stopping:
                kind = _PAGES[child.name][0] if child.name in _PAGES else "worker"
                jobs = " Its jobs move to any other worker." if kind == "worker" else ""
                again = f"Start another with: {command_line(self._config, kind)}"
                say(Styled(f"{child.name} (pid {child.pid}) {ending}.{jobs} {again}", "yellow"))

    def _show_log(self, child: Child) -> None:
        for line in child.take():
            show_line(child, line)

    def _announce_stop(self) -> None:
        if self._was_up and self._children:
            say()
            say("Stopping. Tool calls in flight may finish; Ctrl-C again kills them.")

    def _look_at_stop(self) -> None:
        self._relay(stopping=True)

    def _remove(self, child: Child) -> None:
        self._starting = [each for each in self._starting if each is not child]
        super()._remove(child)


def _address(page: Child) -> str:
    """The address that a child has announced, as text or in a JSON log line, or else ""."""
    found = re.search(re.escape(_PAGES[page.name][1]) + r'([^"\n]+)', "\n".join(page.first_lines))
    return found[1] if found else ""


def show_line(child: Child, line: str) -> None:
    if line.strip():
        say(Styled(f"{child.name:<9}| ", dim=True), line.expandtabs())
