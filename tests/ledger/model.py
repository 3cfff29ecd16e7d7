"""What the ledger should hold, worked out in memory and without any of the ledger's code."""

from dataclasses import dataclass, field

UNFINISHED = ("queued", "running", "waiting_for_input")


@dataclass
class Asked:
    expires: bool
    times: int = 1
    overdue: bool = False
    # Learned from the ledger, when the question first shows there.
    question_id: str | None = None


@dataclass
class Call:
    """`sends` holds what is known of each request: "doubt", "not_run" or "result"."""

    sends: list[str] = field(default_factory=list)
    permissions: int = 1
    result: str | None = None

    @property
    def may_be_sent(self):
        reached = sum(known != "not_run" for known in self.sends)
        return self.result is None and reached < self.permissions

    @property
    def is_unknown(self):
        return self.result is None and "doubt" in self.sends


@dataclass(eq=False)
class Job:
    name: str
    thread: str = field(repr=False)
    status: str = field(default="queued", repr=False)
    token: int = field(default=0, repr=False)
    worker: str | None = field(default=None, repr=False)
    deaths: int = field(default=0, repr=False)
    result: str | None = field(default=None, repr=False)
    open: dict[str, Asked] = field(default_factory=dict, repr=False)
    answers: dict[str, tuple[str, dict]] = field(default_factory=dict, repr=False)
    calls: dict[str, Call] = field(default_factory=dict, repr=False)

    def become(self, status, worker=None):
        self.status, self.worker = status, worker
        if status not in UNFINISHED:
            self.open.clear()

    def close(self, *keys):
        for key in keys:
            self.open.pop(key, None)
        if self.status == "waiting_for_input" and not self.open:
            self.become("queued")

    def expire(self):
        for key, asked in list(self.open.items()):
            if asked.overdue and asked.times == 3:
                self.become("expired")
                return
            if asked.overdue:
                self.open[key] = Asked(expires=True, times=asked.times + 1)

    def retry(self):
        self.answers = {key: given for key, given in self.answers.items() if given[0] != "fail"}
        self.become("queued")


class Model:
    def __init__(self):
        self.jobs: dict[str, Job] = {}
        # Each thread's last checkpoint, and the job that stored it.
        self.checkpoints: dict[str, tuple[str, str]] = {}

    def having(self, *statuses):
        return [job for job in self.jobs.values() if job.status in statuses]

    def holds(self, lease):
        job = self.jobs[lease.operation_id]
        return (job.status, job.token) == ("running", lease.token)

    def is_due(self, job):
        first = next((each for each in self._thread(job) if each.status in UNFINISHED), None)
        return job.status == "queued" and first is job

    def can_retry(self, job):
        thread = self._thread(job)
        successors = thread[thread.index(job) + 1 :]
        return job.status in ("failed", "expired") and not any(each.token for each in successors)

    def _thread(self, job):
        return [each for each in self.jobs.values() if each.thread == job.thread]
