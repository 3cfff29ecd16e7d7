"""Starts jobs as others finish, answers questions and sends signals, whatever is down."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from benchmarks.soak.api_caller import ApiCaller, Refused, Stopped
from benchmarks.soak.conversation import Conversation, WrongStream
from benchmarks.soak.jobs import Job, endless_jobs
from benchmarks.soak.judge import Finding
from benchmarks.soak.person import Person, Reply
from benchmarks.soak.resumer import Resumer
from benchmarks.soak.signaller import Signaller
from benchmarks.soak.world import World
from holdover import Client, Conflict, Operation, Question, Status, Unavailable

_PAUSE_SECONDS = 0.2
_PAGE = 10_000
_SENDERS = 4
# A long step would make the count of finished jobs jump, and the faults bunch up.
_MOST_SUBMITS_PER_STEP = 25


class Traffic:
    def __init__(
        self, world: World, person: Person, seed: int, window: int, stop: threading.Event
    ) -> None:
        self._client = client = world.client
        self._seed = seed
        self._stop = stop
        self._api = ApiCaller(world.api.address, world.key, stop)
        self._resumer = Resumer(self._api)
        # The conversations that have not ended, by the job's name.
        self._conversations: dict[str, Future[None]] = {}
        # By thread.
        self._scripted: dict[str | None, Job] = {}
        self.findings: list[Finding] = []
        self._person = person
        self._signaller = Signaller(client)
        self._jobs = endless_jobs(seed)
        self._unsent: list[Job] = []
        self._window = window
        self.accepted: dict[str, Job] = {}
        # How many jobs to submit in all. It may be raised while the traffic runs.
        self.wanted = 0
        self.finished = 0
        self.progressed_at = time.monotonic()

    def run(self) -> None:
        with (
            contextlib.closing(self._api),
            ThreadPoolExecutor(_SENDERS) as pool,
            ThreadPoolExecutor(self._window) as talkers,
        ):
            try:
                while not self._stop.wait(_PAUSE_SECONDS):
                    with contextlib.suppress(Unavailable):
                        self._step(pool, talkers)
            finally:
                self._stop.set()  # The conversations would otherwise wait for answers for ever.

    def job_of(self, operation: Operation) -> Job | None:
        """Returns None for a child, and for what a fault has submitted."""
        return self._scripted.get(operation.thread) or self.accepted.get(operation.operation_id)

    def name_of(self, operation: Operation) -> str:
        """The name by which the judge knows the operation."""
        return (self.job_of(operation) or operation).operation_id

    def _step(self, pool: ThreadPoolExecutor, talkers: ThreadPoolExecutor) -> None:
        for name in [name for name, each in self._conversations.items() if each.done()]:
            self._conversations.pop(name).result()
        unfinished = {
            operation.operation_id: operation
            for status in Status
            if not status.finished
            for operation in self._client.list(status=status, limit=_PAGE)
        }
        if not unfinished:  # A job can slip between those looks, but not past a single one.
            everything = all_operations(self._client)
            unfinished = {o.operation_id: o for o in everything if not o.status.finished}
        ours = {job for each in unfinished.values() if (job := self.job_of(each))}
        ours |= {self.accepted[name] for name in self._conversations}
        if (finished := len(self.accepted) - len(ours)) > self.finished:
            self.progressed_at = time.monotonic()
        self.finished = finished
        room = min(self._window - len(ours), self.wanted - len(self.accepted))
        while len(self._unsent) < min(room, _MOST_SUBMITS_PER_STEP):
            self._unsent.append(next(self._jobs))
        for job in [each for each in self._unsent if each.script]:
            self._accept(job)
            self._scripted[job.thread] = job
            self._conversations[job.operation_id] = talkers.submit(self._converse, job)
        sending = [pool.submit(self._submit, job) for job in list(self._unsent)]
        for operation in unfinished.values():
            job = self.job_of(operation)
            for question in operation.questions:
                if not (reply := self._person.reply_to(question, job)):
                    continue
                if job and job.script == "resume":
                    sending.append(pool.submit(self._resume_twice, job, question, reply))
                else:
                    sending.append(pool.submit(self._answer, question, reply, job))
            for item in self._signaller.due(job, operation) if job else ():
                sending.append(pool.submit(self._signaller.send_next, operation, item))
        wait(sending)
        for each in sending:
            with contextlib.suppress(Unavailable):  # The next step makes the same request again.
                each.result()

    def _submit(self, job: Job) -> None:
        self._client.submit(
            job.server, job.prompt, operation_id=job.operation_id, thread=job.thread
        )
        self._accept(job)

    def _accept(self, job: Job) -> None:
        self._unsent.remove(job)
        self.accepted[job.operation_id] = job

    def _converse(self, job: Job) -> None:
        with self._noting_errors(job):
            Conversation(job, self._api, self._client, self._seed).play()

    def _resume_twice(self, job: Job, question: Question, reply: Reply) -> None:
        """Sends two resumes at once, as a double click would."""
        with self._noting_errors(job), ThreadPoolExecutor(2) as clicks:
            if self._resumer.can_resume(job, question):
                list(clicks.map(lambda _: self._resumer.resume(job, question, reply), range(2)))

    @contextlib.contextmanager
    def _noting_errors(self, job: Job) -> Iterator[None]:
        try:
            yield
        except (Refused, Conflict) as error:
            self.findings.append(Finding("request refused", job.operation_id, str(error)))
        except WrongStream as error:
            self.findings.append(Finding("wrong stream", job.operation_id, str(error)))
        except Stopped:
            self.findings.append(Finding("client stuck", job.operation_id, "it was still waiting"))

    def _answer(self, question: Question, reply: Reply, job: Job | None) -> None:
        try:
            self._client.answer(question.question_id, *reply)
        except Conflict:
            # A late result closes its `reconcile` question, and a script may cancel its run.
            if question.request_type != "reconcile" and not (job and job.repeats_steps):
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
