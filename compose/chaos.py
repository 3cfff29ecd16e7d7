#!/usr/bin/env python3
"""Kills each worker and a replica of the MCP server while jobs run, and counts what came of it.

It needs the running deployment with the demo's agent, Docker, and nothing but Python itself.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
import urllib.request
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 180
_UNFINISHED = ("queued", "running", "waiting_for_input", "waiting")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

Docker = Callable[..., str]


class Stopped(Exception):
    """The trial cannot continue."""


def run_docker(*words: str) -> str:
    options: dict[str, Any] = {"cwd": Path(__file__).parent, "stdin": subprocess.DEVNULL}
    done = subprocess.run(["docker", *words], capture_output=True, text=True, **options)
    if done.returncode:
        raise Stopped(f"`docker {' '.join(words)}` failed: {done.stderr.strip()}")
    return done.stdout.strip()


class Jobs:
    """Keeps a number of jobs going through the HTTP API, and approves their reports."""

    def __init__(self, address: str, key: str, at_once: int) -> None:
        self.at_once = at_once
        self.statuses: dict[str, str] = {}
        self._address, self._key = address, key
        self._prefix = f"chaos-{uuid.uuid4().hex[:8]}"

    def request(self, path: str, body: dict[str, str] | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(f"{self._address}/api/{path}", data, headers)
        with _DIRECT.open(request, timeout=30) as response:
            return json.loads(response.read() or "null")

    def unfinished(self) -> list[str]:
        return [job for job, status in self.statuses.items() if status in _UNFINISHED]

    def keep_going(self, until: Callable[[], bool]) -> bool:
        """Whether that came true in time."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (came_true := until()) and time.monotonic() < deadline:
            for job in self.unfinished():
                self._look_after(job)
            for _ in range(self.at_once - len(self.unfinished())):
                job = f"{self._prefix}-{len(self.statuses) + 1}"
                body = {"operation_id": job, "agent": "analyst", "prompt": "Publish a report."}
                self.statuses[job] = self.request("operations", body)["status"]
            time.sleep(0.3)
        return came_true

    def takeovers(self) -> int:
        histories = (self.request(f"operations/{job}/history") for job in self.statuses)
        return sum(event["kind"] == "worker_lost" for each in histories for event in each)

    def _look_after(self, job: str) -> None:
        operation = self.request(f"operations/{job}")
        self.statuses[job] = operation["status"]
        for question in operation["questions"]:
            if question["request_type"] == "approval":
                self.request(f"questions/{question['question_id']}/answer", {"action": "accept"})
            else:
                self.statuses[job] = f"asks a {question['request_type']} question"


def kill_in_turn(docker: Docker, jobs: Jobs) -> None:
    workers = docker("compose", "ps", "-q", "worker").split()
    replicas = docker("compose", "ps", "-q", "research").split()
    if not (workers and replicas):
        raise Stopped("No worker or no replica is running. Run: docker compose up --wait")
    for container in [workers[0], replicas[0], *workers[1:]]:
        _kill(docker, jobs, container, is_worker=container in workers)


def _kill(docker: Docker, jobs: Jobs, container: str, *, is_worker: bool) -> None:
    name = container[:12]  # Its host's name, and so its worker's.

    def is_busy() -> bool:
        busy = [each["name"] for each in jobs.request("workers") if each["running"]]
        return name in busy if is_worker else bool(busy)

    def is_healthy() -> bool:
        return docker("inspect", "--format", "{{.State.Health.Status}}", container) == "healthy"

    if not jobs.keep_going(until=is_busy):
        raise Stopped(f"No job came to {name}. See: docker compose logs worker")
    try:
        docker("kill", container)
        print(f"Killed {'worker' if is_worker else 'replica'} {name}.", flush=True)
    finally:
        docker("start", container)  # A restart policy leaves alone what `docker kill` has ended.
    if not jobs.keep_going(until=is_healthy):
        raise Stopped(f"It did not come back. See: docker logs {name}")


def report(statuses: dict[str, str], publications: dict[str, int], takeovers: int) -> int:
    """The exit code."""
    lost = [job for job in statuses if statuses[job] != "completed" or not publications.get(job)]
    twice = [job for job in statuses if publications.get(job, 0) > 1]
    print(f"Jobs: {len(statuses)}. Taken over from a killed worker: {takeovers}.")
    print(f"Jobs lost: {len(lost)}. Published twice, by the server's own count: {len(twice)}.")
    for job in dict.fromkeys(lost + twice):
        print(f"  {job}: {statuses[job]}, publications: {publications.get(job, 0)}")
    if not takeovers:
        print("No kill hit a job, so this proves nothing. Run it again with a higher --at-once.")
    return 1 if lost or twice or not takeovers else 0


def trial(docker: Docker, address: str, at_once: int) -> int:
    in_api = ("compose", "exec", "-T", "api")
    create = ("holdover", "keys", "create", "--operator", "--name", "chaos", "--json")
    key = json.loads(docker(*in_api, *create))
    try:
        jobs = Jobs(address, key["key"], at_once)
        kill_in_turn(docker, jobs)
        jobs.at_once = 0
        jobs.keep_going(until=lambda: not jobs.unfinished())
        counted = docker(*in_api, "python", "/opt/probe.py", "http://nginx:8080/publications")
        return report(jobs.statuses, json.loads(counted), jobs.takeovers())
    finally:
        docker(*in_api, "holdover", "keys", "revoke", key["key_id"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--at-once", type=int, default=20, help="how many jobs to keep going (20)")
    parser.add_argument("--api", default="http://127.0.0.1:8470", help="the API's address")
    options = parser.parse_args()
    if options.at_once < 1:
        parser.error("--at-once must be at least 1")
    try:
        return trial(run_docker, options.api.rstrip("/"), options.at_once)
    except Stopped as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"Cannot reach Docker or the API at {options.api}: {error}")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
