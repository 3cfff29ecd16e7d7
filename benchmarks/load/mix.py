"""One worker, and a steady flow of the kinds of job that a team would give it."""

import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.load.mixed_agent import BREAK, STUMBLE
from benchmarks.stack import Stack
from holdover import Operation, Status
from holdover.tasks.concurrency.per_user import MOST_IDLE
from tests.support.processes import PATIENCE_SECONDS, free_port, until

_AGENT = "benchmarks.load.mixed_agent"
_JOBS_PER_THREAD = 5


@dataclass(frozen=True)
class Kind:
    name: str
    percent: int
    steps: tuple[str, ...]
    ends: Status = Status.COMPLETED
    agent: str = "shared"
    on_a_thread: bool = False


_PERSONAL = Kind("with the user's token", 5, ("private__record",), agent="personal")
_KINDS = [
    Kind("with two calls", 40, ("notes__record", "notes__record")),
    Kind("on a thread", 20, ("notes__record",), on_a_thread=True),
    Kind("with a sync tool", 10, ("look_up", "notes__record")),
    _PERSONAL,
    Kind("with a form", 7, ("notes__ask",)),
    Kind("with an approval", 7, ("notes__spare_0",)),
    Kind("cancelled at a question", 2, ("notes__ask",), Status.CANCELLED),
    Kind("with a tool's error", 4, ("refuse",)),
    Kind("with a transient error", 2, ("notes__record", STUMBLE)),
    Kind("that fail", 3, ("notes__record", BREAK), Status.FAILED),
]


class Mix:
    """Nearly every job has a new user, so that whatever is kept for each one shows."""

    def __init__(self, stack: Stack, concurrency: int, *, embedded: bool) -> None:
        self.finished = Counter[str]()
        self._at_once = concurrency
        self._random = random.Random(1)
        self._open: dict[str, Kind] = {}
        self._on_threads = 0
        port = free_port()
        log = stack.folder / "server.jsonl"
        stack.spawn("server", "benchmarks.load.server", port, log, 3).wait_for_port(port)
        settings = _settings(f"http://127.0.0.1:{port}/mcp")
        if not embedded:
            postgres, redis = stack.start_services()
            settings |= {"database": postgres.new_database(), "broker": redis.url}
        self._client = stack.configure(settings)
        options = ["--concurrency", str(concurrency), "--monitoring-port", str(free_port())]
        self.worker = stack.worker("worker", *options)
        until(lambda: "worker ready" in self.worker.output, "the worker")

    def run(self, jobs: int) -> Iterator[int]:
        """Yields how many have ended, whenever one has. Raises if one ends as it should not."""
        submitted, last_end = self.finished.total(), time.monotonic()
        while (finished := self.finished.total()) < jobs:
            wanted = min(jobs, finished + self._at_once)
            if submitted < wanted:
                self._client.submit_many([self._new_job(n) for n in range(submitted, wanted)])
                submitted = wanted
            time.sleep(0.1)
            for operation in self._settled():
                if self._look_after(operation):
                    last_end = time.monotonic()
                    yield self.finished.total()
            if time.monotonic() - last_end > PATIENCE_SECONDS:
                raise RuntimeError(f"Jobs have stopped ending.\n{self.worker.output[-2000:]}")

    def _new_job(self, number: int) -> dict[str, Any]:
        (kind,) = self._random.choices(_KINDS, [each.percent for each in _KINDS])
        if number < MOST_IDLE:  # Filled bit by bit, the pool of users would look like a leak.
            kind = _PERSONAL
        self._open[job := f"job-{number}"] = kind
        whose = {"user": f"user-{number}"}
        if kind.on_a_thread:
            thread = f"thread-{self._on_threads // _JOBS_PER_THREAD}"
            whose = {"user": f"user-of-{thread}", "thread": thread}
            self._on_threads += 1
        prompt = json.dumps([job, kind.steps])
        return {"operation_id": job, "agent": kind.agent, "prompt": prompt} | whose

    def _settled(self) -> list[Operation]:
        busy = {
            operation.operation_id
            for status in (Status.QUEUED, Status.RUNNING)
            for operation in self._client.list(status=status, limit=min(self._at_once, 10_000))
        }
        return [self._client.status(job) for job in self._open if job not in busy]

    def _look_after(self, operation: Operation) -> bool:
        """Returns whether the job has ended."""
        job = operation.operation_id
        kind = self._open[job]
        for question in operation.questions:
            if kind.ends is Status.CANCELLED:
                self._client.cancel(job)
            else:
                self._client.answer(question.question_id, "accept")
        if not operation.status.finished:
            return False
        if operation.status is not kind.ends:
            raise RuntimeError(f"{job}, {kind.name}, is {operation.status}: {operation.error}")
        self.finished[self._open.pop(job).name] += 1
        return True


def _settings(url: str) -> dict[str, Any]:
    return {
        "servers": {
            "notes": {"url": url, "tools": {"spare_0": {"approval": True}}},
            "private": {"url": url, "token_provider": f"{_AGENT}:token_for"},
        },
        "agents": {
            "shared": {"factory": f"{_AGENT}:build", "servers": ["notes"]},
            "personal": {"factory": f"{_AGENT}:build", "servers": ["private"]},
        },
    }
