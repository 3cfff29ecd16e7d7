"""What is compared: the baseline and Holdover's two stacks, each with an MCP server of its own."""

import itertools
import socket
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from benchmarks.load.agent import LOG_VARIABLE, MCP_AGENT, Plan
from benchmarks.logs import Log
from benchmarks.stack import Stack
from holdover import Operation, Status
from tests.support.processes import PATIENCE_SECONDS, Process, free_port
from tests.support.services import Postgres

BASELINE, SERVERS, EMBEDDED = "baseline", "Redis + PostgreSQL", "embedded"
IN_MEMORY = "baseline with InMemorySaver"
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

    def run(self, count: int, plan: Plan, *, in_bulk: bool = False) -> None:
        jobs = self.new_jobs(count)
        if in_bulk:
            self.submit_many(jobs, plan)
        else:
            for job in jobs:
                self.submit(job, plan)
        self.finish(jobs, plan)


def connect(stack: Stack, process: Process, port: int) -> socket.socket:
    process.wait_for_port(port)
    connection = socket.create_connection(("127.0.0.1", port))
    stack.close_at_exit(connection.close)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


class Baseline(System):
    def __init__(
        self, name: str, stack: Stack, concurrency: int, tools: int, factory: str = MCP_AGENT
    ) -> None:
        super().__init__(name, stack, tools)
        port = free_port()
        self.worker = stack.spawn(
            "baseline",
            "benchmarks.load.baseline",
            port,
            self._url,
            concurrency,
            factory,
            *(["--in-memory"] if name == IN_MEMORY else []),
            **self._variables,
        )
        self._socket = connect(stack, self.worker, port)

    def submit(self, job: str, plan: Plan) -> None:
        self._socket.sendall(f"{plan.prompt(job)}\n".encode())


class Holdover(System):
    def __init__(
        self, name: str, stack: Stack, concurrency: int, tools: int = 2, factory: str = MCP_AGENT
    ) -> None:
        super().__init__(name, stack, tools)
        settings = self._agent_settings(stack, factory)
        self.postgres: Postgres | None = None
        if name != EMBEDDED:
            self.postgres, redis = stack.start_services()
            self.services = {"database": self.postgres.process, "broker": redis.process}
            settings |= {"database": self.postgres.new_database(), "broker": redis.url}
        self.client = stack.configure(settings)
        self.sqlite_file = self.client.config.state_folder / "ledger.db"
        self.worker = stack.worker("worker", "--concurrency", str(concurrency), **self._variables)
        self.until(lambda: "worker ready" in self.worker.output, "the worker")

    def _agent_settings(self, stack: Stack, factory: str) -> dict[str, Any]:
        if factory != MCP_AGENT:
            return {"agents": {"agent": {"factory": factory}}}
        return {
            "servers": {"notes": {"url": self._url}},
            "agents": {"agent": {"factory": factory, "servers": ["notes"]}},
        }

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


def start(
    name: str, stack: Stack, concurrency: int, tools: int = 2, factory: str = MCP_AGENT
) -> System:
    system = Holdover if name in STACKS else Baseline
    return system(name, stack, concurrency, tools, factory)
