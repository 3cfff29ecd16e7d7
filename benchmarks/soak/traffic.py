"""Submits jobs as others finish, answers questions and sends signals, whatever is down."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from benchmarks.soak.jobs import Job
from benchmarks.soak.person import Person, Reply
from benchmarks.soak.signaller import Signaller
from holdover import Client, Conflict, Operation, Question, Status, Unavailable

_PAUSE_SECONDS = 0.2
_PAGE = 10_000
_SENDERS = 4
# A long step would make the count of finished jobs jump, and the faults bunch up.
_MOST_SUBMITS_PER_STEP = 25


class Traffic:
    def __init__(self, client: Client, person: Person, jobs: Iterator[Job], window: int) -> None:
        self._client = client
        self._person = person
        self._signaller = Signaller(client)
        self._jobs = jobs
        self._unsent: list[Job] = []
        self._window = window
        self.accepted: dict[str, Job] = {}
        # How many jobs to submit in all. It may be raised while the traffic runs.
        self.wanted = 0
        self.finished = 0
        self.progressed_at = time.monotonic()

    def run(self, stop: threading.Event) -> None:
        with ThreadPoolExecutor(_SENDERS) as pool:
            while not stop.wait(_PAUSE_SECONDS):
                with contextlib.suppress(Unavailable):
                    self._step(pool)

    def _step(self, pool: ThreadPoolExecutor) -> None:
        unfinished = {
            operation.operation_id: operation
            for status in Status
            if not status.finished
            for operation in self._client.list(status=status, limit=_PAGE)
        }
        if not unfinished:  # A job can slip between those looks, but not past a single one.
            everything = all_operations(self._client)
            unfinished = {o.operation_id: o for o in everything if not o.status.finished}
        ours = [job for name in unfinished if (job := self.accepted.get(name))]  # No children.
        if (finished := len(self.accepted) - len(ours)) > self.finished:
            self.progressed_at = time.monotonic()
        self.finished = finished
        room = min(self._window - len(ours), self.wanted - len(self.accepted))
        while len(self._unsent) < min(room, _MOST_SUBMITS_PER_STEP):
            self._unsent.append(next(self._jobs))
        sending = [pool.submit(self._submit, job) for job in list(self._unsent)]
        for question in (each for operation in unfinished.values() for each in operation.questions):
            if reply := self._person.reply_to(question):
                sending.append(pool.submit(self._answer, question, reply))
        for job in ours:
            for item in self._signaller.due(job, unfinished[job.operation_id]):
                sending.append(pool.submit(self._signaller.send_next, job, item))
        wait(sending)
        for each in sending:
            with contextlib.suppress(Unavailable):  # The next step makes the same request again.
                each.result()

    def _submit(self, job: Job) -> None:
        self._client.submit(
            job.server, job.prompt, operation_id=job.operation_id, thread=job.thread
        )
        self._unsent.remove(job)
        self.accepted[job.operation_id] = job

    def _answer(self, question: Question, reply: Reply) -> None:
        try:
            self._client.answer(question.question_id, *reply)
        except Conflict:
            # A late result closes its `reconcile` question. Nothing may close any other.
            if question.request_type != "reconcile":
                raise


def all_operations(client: Client) -> list[Operation]:
    found: list[Operation] = []
    while page := client.list(limit=_PAGE, before=found[-1].operation_id if found else None):
        found += page
    return found


def running_jobs(client: Client) -> Counter[str]:
    """By the worker's name. Empty while the database is down."""
    try:
        running = client.list(status=Status.RUNNING, limit=_PAGE)
    except Unavailable:
        return Counter()
    return Counter(operation.worker for operation in running if operation.worker)
