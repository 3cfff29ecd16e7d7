"""Two workers with default settings, of which the one that holds a job is killed or frozen."""

import itertools
import json
import random
import signal
import time
from collections import defaultdict
from dataclasses import dataclass

from benchmarks.logs import Log
from benchmarks.stack import Stack
from holdover import Status
from tests.support.processes import PATIENCE_SECONDS, Process, accepts, free_port, until

# A worker sweeps every second, and renews its leases every five.
_CYCLE_SECONDS = {signal.SIGKILL: 1, signal.SIGSTOP: 5}


@dataclass(frozen=True)
class Sample:
    # From the signal until the MCP server got the job's call from the other worker.
    seconds: float
    # The part of that until the ledger queued the job again.
    noticing_seconds: float


class Trial:
    def __init__(self, stack: Stack, on_servers: bool) -> None:
        self._stack = stack
        self._numbers = itertools.count(1)
        self._workers: dict[str, Process] = {}
        self._log = Log(log_path := stack.folder / "requests.jsonl")
        self._arrivals = defaultdict[str, list[float]](list)
        port = free_port()
        stack.fork("server", "benchmarks.recovery.server:serve", port, log_path)
        until(lambda: accepts(port), "the MCP server")
        settings: dict[str, object] = {
            "servers": {"watch": {"url": f"http://127.0.0.1:{port}/mcp"}},
            "agents": {"agent": {"factory": "benchmarks.agent:build", "servers": ["watch"]}},
        }
        if on_servers:
            postgres, redis = stack.start_services()
            settings |= {"database": postgres.new_database(), "broker": redis.url}
        self._client = stack.configure(settings)
        self.lease_seconds = self._client.config.lease_seconds

    def strike(self, blow: signal.Signals) -> Sample:
        self._have_two_workers()
        job = f"job-{next(self._numbers)}"
        prompt = json.dumps([[{"name": "watch__hold", "args": {"item": job}}]])
        self._client.submit("agent", prompt, operation_id=job)
        until(lambda: self._requests(job), f"the call of {job}")
        victim = self._workers.pop(str(self._client.status(job).worker))
        # Otherwise each signal would fall at the same point of those cycles.
        time.sleep(random.uniform(0, _CYCLE_SECONDS[blow]))
        struck_at = time.time()
        victim.send(blow)
        (moved_at,) = until(lambda: self._requests(job)[1:], f"{job} to move again")
        operation = self._client.wait(job, timeout=PATIENCE_SECONDS)
        if moved_at < struck_at or operation.status is not Status.COMPLETED:
            raise RuntimeError(f"This was no recovery: {self._client.history(job)}")
        victim.kill()
        lost = next(each for each in self._client.history(job) if each.kind == "worker_lost")
        return Sample(moved_at - struck_at, lost.at.timestamp() - struck_at)

    def _have_two_workers(self) -> None:
        while len(self._workers) < 2:
            name = f"worker-{next(self._numbers)}"
            self._workers[name] = self._stack.worker(name)
        until(lambda: all("worker ready" in w.output for w in self._workers.values()), "workers")

    def _requests(self, job: str) -> list[float]:
        for entry in self._log.news():
            self._arrivals[entry["item"]].append(entry["at"])
        return self._arrivals[job]
