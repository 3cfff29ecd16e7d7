"""What is compared: the floor and Holdover's two stacks, each with an MCP server of its own."""

import itertools
import socket
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from benchmarks.load.agent import LOG_VARIABLE, Plan
from benchmarks.logs import Log
from benchmarks.stack import Stack
from holdover import Operation, Status
from tests.support.processes import PATIENCE_SECONDS, Process, free_port
from tests.support.services import Postgres

FLOOR, SERVERS, EMBEDDED = "floor", "Redis + PostgreSQL", "embedded"
STACKS = (SERVERS, EMBEDDED)

T = TypeVar("T")


class System(ABC):
    worker: Process

    def __init__(self, name: str, stack: Stack, tools: int) -> None:
        self.name = name
        self.folder = stack.folder
        self.services: dict[str, Process] = {}
        self._numbers = itertools.count(1)
        self._log = Log(path := stack.folder / "moments.jsonl")
        self._variables = {LOG_VARIABLE: str(path)}
        self._moments = defaultdict[str, dict[str, list[float]]](dict)
        port = free_port()
        self._url = f"http://127.0.0.1:{port}/mcp"
        self.server = stack.spawn("server", "benchmarks.load.server", port, path, tools)
        self.server.wait_for_port(port)

    @abstractmethod
    def submit(self, job: str, plan: Plan) -> None: ...

    def submit_many(self, jobs: Sequence[str], plan: Plan) -> None:
        for job in jobs:
            self.submit(job, plan)

    def new_jobs(self, count: int) -> list[str]:
        return [f"job-{next(self._numbers)}" for _ in range(count)]

    def moments(self, kind: str) -> dict[str, list[float]]:
        """When the model or the server logged that, by job, on the machine's monotonic clock."""
        for entry in self._log.news():
            self._moments[entry["kind"]].setdefault(entry["job"], []).append(entry["at"])
        return self._moments[kind]

    def count(self, kind: str) -> int:
        return sum(map(len, self.moments(kind).values()))

    def first(self, kind: str, job: str) -> float:
        return self.until(lambda: self.moments(kind).get(job), f"the {kind} of {job}")[0]

    def until(self, condition: Callable[[], T | None], what: str) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            if self.worker.popen.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.name}: {what} never came.\n{self.worker.output[-2000:]}")
            time.sleep(0.005)
        return value

    def finish(self, jobs: Sequence[str], plan: Plan) -> None:
        """Wait for the jobs. Raises unless each had all of its effects, and no more."""
        for job in jobs:
            self.first("end", job)
        effects = self.moments("effect")
        if wrong := [job for job in jobs if len(effects.get(job, ())) != plan.calls]:
            raise RuntimeError(f"{self.name}: {wrong[0]} did not have {plan.calls} effects.")

    def run(self, count: int, plan: Plan) -> None:
        jobs = self.new_jobs(count)
        for job in jobs:
            self.submit(job, plan)
        self.finish(jobs, plan)


class Floor(System):
    def __init__(self, stack: Stack, concurrency: int, tools: int) -> None:
        super().__init__(FLOOR, stack, tools)
        port = free_port()
        self.worker = stack.spawn(
            "floor", "benchmarks.load.floor", port, self._url, concurrency, **self._variables
        )
        self.worker.wait_for_port(port)
        self._socket = socket.create_connection(("127.0.0.1", port))
        stack.close_at_exit(self._socket.close)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def submit(self, job: str, plan: Plan) -> None:
        self._socket.sendall(f"{plan.prompt(job)}\n".encode())


class Holdover(System):
    def __init__(self, name: str, stack: Stack, concurrency: int, tools: int = 2) -> None:
        super().__init__(name, stack, tools)
        settings: dict[str, Any] = {
            "servers": {"notes": {"url": self._url}},
            "agents": {"agent": {"factory": "benchmarks.load.agent:build", "servers": ["notes"]}},
        }
        self.postgres: Postgres | None = None
        if name == SERVERS:
            self.postgres, redis = stack.start_services()
            self.services = {"database": self.postgres.process, "broker": redis.process}
            settings |= {"database": self.postgres.new_database(), "broker": redis.url}
        self.client = stack.configure(settings)
        self.sqlite_file = self.client.config.state_folder / "ledger.db"
        self.worker = stack.worker("worker", "--concurrency", str(concurrency), **self._variables)
        self.until(lambda: "worker ready" in self.worker.output, "the worker")

    def submit(self, job: str, plan: Plan) -> None:
        self.client.submit("agent", plan.prompt(job), operation_id=job)

    def submit_many(self, jobs: Sequence[str], plan: Plan) -> None:
        self.client.submit_many(
            {"operation_id": job, "agent": "agent", "prompt": plan.prompt(job)} for job in jobs
        )

    def finish(self, jobs: Sequence[str], plan: Plan) -> None:
        super().finish(jobs, plan)
        self.until(lambda: not self.client.list(status=Status.RUNNING, limit=1), "the last commit")
        if failed := self.client.list(status=Status.FAILED, limit=1):
            raise RuntimeError(f"{self.name}: {failed[0].operation_id} failed: {failed[0].error}")

    def question_of(self, job: str) -> str:
        """Waits until the job has parked."""
        return self.until(lambda: self.client.status(job).questions, "a question")[0].question_id

    def operations(self) -> list[Operation]:
        found = list(self.client.list())
        while page := self.client.list(before=found[-1].operation_id):
            found += page
        return found


def start(name: str, stack: Stack, concurrency: int, tools: int = 2) -> System:
    if name == FLOOR:
        return Floor(stack, concurrency, tools)
    return Holdover(name, stack, concurrency, tools)
