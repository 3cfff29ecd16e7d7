"""Submits jobs as others finish and brings questions to the person, whatever is down."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator

from benchmarks.soak.jobs import Job
from benchmarks.soak.person import Person
from holdover import Client, Operation, Status, Unavailable

_PAUSE_SECONDS = 0.2
_PAGE = 10_000


class Traffic:
    def __init__(self, client: Client, person: Person, jobs: Iterator[Job], window: int) -> None:
        self._client = client
        self._person = person
        self._jobs = jobs
        self._next = next(jobs)
        self._window = window
        self.accepted: list[Job] = []
        # How many jobs to submit in all. It may be raised while the traffic runs.
        self.wanted = 0
        self.finished = 0
        self.progressed_at = time.monotonic()

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_PAUSE_SECONDS):
            with contextlib.suppress(Unavailable):
                self._step()

    def _step(self) -> None:
        unfinished = {
            operation.operation_id: operation
            for status in (Status.QUEUED, Status.RUNNING, Status.WAITING)
            for operation in self._client.list(status=status, limit=_PAGE)
        }
        if not unfinished:  # A job can slip between those three looks, but not past a single one.
            everything = all_operations(self._client)
            unfinished = {o.operation_id: o for o in everything if not o.status.finished}
        if (finished := len(self.accepted) - len(unfinished)) > self.finished:
            self.progressed_at = time.monotonic()
        self.finished = finished
        for operation in unfinished.values():
            for question in operation.questions:
                self._person.consider(question)
        for _ in range(min(self._window - len(unfinished), self.wanted - len(self.accepted))):
            job = self._next
            self._client.submit(job.server, job.prompt, operation_id=job.operation_id)
            self.accepted.append(job)
            self._next = next(self._jobs)


def all_operations(client: Client) -> list[Operation]:
    found: list[Operation] = []
    while page := client.list(limit=_PAGE, before=found[-1].operation_id if found else None):
        found += page
    return found


def running_jobs(client: Client) -> Counter[str]:
    """By the worker's name. None while the database is down."""
    try:
        running = client.list(status=Status.RUNNING, limit=_PAGE)
    except Unavailable:
        return Counter()
    return Counter(operation.worker for operation in running if operation.worker)
