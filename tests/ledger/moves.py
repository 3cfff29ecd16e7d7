"""All that producers, workers and faults can do, done to the ledger and to its model alike."""

import contextlib
import itertools
from dataclasses import dataclass, field

import pytest

from holdover.errors import Conflict
from holdover.ledger.calls.records import CallRecord, Outcome, Response
from holdover.ledger.execution import attempts, calls, sweeps
from holdover.ledger.questions.asks import reconcile_key
from holdover.ledger.requests import controls
from holdover.ledger.sql.transaction import Lease, LeaseLost
from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import CheckpointRow, Stream
from holdover.records import Result
from tests.ledger.driver import ask, call, result
from tests.ledger.model import UNFINISHED, Asked, Call, Job, Model

# Longer than all the leases that a run lets pass, so that only `let_questions_lapse` ends it.
TTL_SECONDS = 10**6


@dataclass(eq=False)
class Attempt:
    """What a worker believes. Nobody tells it when it has lost its lease."""

    lease: Lease
    thread_id: str = field(repr=False)
    calls: dict = field(repr=False)
    answers: dict = field(repr=False)


@dataclass(eq=False)
class Flight:
    """A request whose response is not recorded yet."""

    attempt: Attempt
    record: CallRecord = field(repr=False)


def refused_unless(allowed, refusal):
    return contextlib.nullcontext() if allowed else pytest.raises(refusal)


class World:
    def __init__(self, ledger):
        self.ledger, self.model = ledger, Model()
        self.workers = {name: ledger.new_worker(name) for name in ("w1", "w2")}
        self.attempts, self.flights = [], []
        # Every question that a person has seen, by ID, with its key.
        self.seen = {}
        self.given = {}
        self._numbers = itertools.count()

    def _job(self, attempt):
        return self.model.jobs[attempt.lease.operation_id]

    def _unique(self, prefix):
        return f"{prefix}-{next(self._numbers)}"

    def _fenced(self, attempt, work, *arguments):
        """Whether the write was to be taken, and its value."""
        if self.model.holds(attempt.lease):
            return True, self.ledger.write(work, attempt.lease, *arguments)
        with contextlib.suppress(LeaseLost):
            self.ledger.write(work, attempt.lease, *arguments)
            raise AssertionError(f"A stale lease was let through to {work.__name__}")
        return False, None

    # Producers

    def submit(self, name, thread):
        assert self.ledger.submit(name, thread=thread) == (name not in self.model.jobs)
        self.model.jobs.setdefault(name, Job(name, thread))

    def cancel(self, job):
        allowed = job.status in (*UNFINISHED, "cancelled")
        with refused_unless(allowed, Conflict):
            self.ledger.write(controls.cancel, job.name, None)
            job.become("cancelled")

    def retry(self, job):
        with refused_unless(self.model.can_retry(job), Conflict):
            self.ledger.write(controls.retry, job.name, None)
            job.retry()

    def answer(self, question_id, action):
        question, key = self.seen[question_id]
        job = self.model.jobs[question.operation_id]
        given = (action, {"result": f"said of {question_id}"})
        job.expire()
        is_open = any(asked.question_id == question_id for asked in job.open.values())
        with refused_unless(is_open or self.given.get(question_id) == given, Conflict):
            self.ledger.answer(question, *given)
        if not is_open:
            return
        self.given[question_id] = job.answers[key] = given
        if question.request_type == "reconcile":
            doubted = job.calls[question.tool]
            doubted.permissions += action == "retry"
            if action == "done":
                doubted.result = given[1]["result"]
        job.close(key)

    # Workers

    def claim(self, job, worker):
        claim = self.ledger.claim(job.name, self.workers[worker])
        assert (claim is not None) == self.model.is_due(job)
        if claim:
            job.token += 1
            job.become("running", worker)
            assert claim.lease == Lease(job.name, job.token, self.workers[worker].worker_id)
            attempt = Attempt(claim.lease, claim.thread_id, dict(claim.calls), claim.answers)
            self.attempts.append(attempt)

    def beat(self, worker):
        held = {
            Lease(job.name, job.token, self.workers[worker].worker_id)
            for job in self.model.jobs.values()
            if job.worker == worker
        }
        assert self.ledger.beat(self.workers[worker]) == held
        assert self.ledger.write(sweeps.recover_worker, self.workers[worker].worker_id) is None

    def checkpoint(self, attempt):
        job, name = self._job(attempt), self._unique("checkpoint")
        row = CheckpointRow(name, None, name, job.name, b"state")
        if self._fenced(attempt, checkpoints.put, Stream(attempt.thread_id, ""), row)[0]:
            self.model.checkpoints[job.thread] = (name, job.name)

    def go_on_with_call(self, attempt):
        """As a worker does with a call that is not safe to repeat, on what it believes."""
        job = self._job(attempt)
        settled = sum(each.result is not None for each in attempt.calls.values())
        call_id = f"{job.name}/{settled}"
        record = attempt.calls.get(call_id, call(call_id))
        if not record.delivered:
            return self._send(attempt, record)
        number = record.delivered[-1].number
        key = reconcile_key(call_id, number)
        if answer := attempt.answers.get(key):
            if answer.action == "retry":
                return self._send(attempt, record)
            return self.end(attempt, "failed")
        known = job.calls[call_id]
        in_doubt = known.result is None and known.sends[number - 1] == "doubt"
        doubt = ask(key, "reconcile", message=key, call_id=call_id, tool=call_id)
        return self._park(attempt, [doubt], expected=[doubt] if in_doubt else [])

    def _send(self, attempt, record):
        taken, value = self._fenced(attempt, calls.begin_round, record, {}, 120)
        if not taken:
            return
        current, may_send = value
        attempt.calls[record.call_id] = current
        assert may_send or current != record
        if may_send:
            known = self._job(attempt).calls.setdefault(record.call_id, Call())
            assert known.may_be_sent, f"A blind repeat of {record.call_id}: {known}"
            known.sends.append("doubt")
            self.flights.append(Flight(attempt, current))

    def respond(self, flight, outcome):
        self.flights.remove(flight)
        attempt, record = flight.attempt, flight.record
        job, words, number = self._job(attempt), self._unique("result"), len(record.rounds)
        response = result(words) if outcome == "result" else Response(Outcome(outcome))
        ended = self.ledger.write(calls.end_round, attempt.lease, record, response)
        attempt.calls[record.call_id] = ended
        if outcome == "unknown":
            return
        known = job.calls[record.call_id]
        known.sends[number - 1] = outcome
        if outcome == "result":
            known.result = known.result or words
        settled = range(1, len(known.sends) + 1) if outcome == "result" else [number]
        job.close(*(reconcile_key(record.call_id, each) for each in settled))

    def ask(self, attempt, count):
        """Asks the next questions that have no answer, as a replayed graph does."""
        keys = (key for n in itertools.count() if (key := f"form-{n}") not in attempt.answers)
        asks = [ask(key, message=key) for key in itertools.islice(keys, count)]
        self._park(attempt, asks, expected=asks)

    def _park(self, attempt, asks, expected):
        if self._fenced(attempt, attempts.park, asks, "cp", TTL_SECONDS)[0]:
            job = self._job(attempt)
            job.open = {each.key: Asked(each.request_type != "reconcile") for each in expected}
            job.become("waiting_for_input" if expected else "queued")

    def end(self, attempt, status):
        words = self._unique("end")
        writes = {
            "completed": (attempts.complete, Result(words, {})),
            "failed": (attempts.fail, words),
            "queued": (attempts.hand_back,),
        }
        if self._fenced(attempt, *writes[status])[0]:
            job = self._job(attempt)
            job.become(status)
            job.result = words if status == "completed" else None

    def back_off(self, attempt):
        if self._fenced(attempt, attempts.back_off, "busy", 600, 10**9)[0]:
            self._job(attempt).become("queued")
            assert self.ledger.claim(attempt.lease.operation_id, self.workers["w1"]) is None
            self.ledger.pass_time(601)

    # Faults, and time

    def lose(self, worker):
        self.ledger.lose(self.workers[worker])
        for job in self.model.jobs.values():
            if job.worker == worker:
                job.deaths += 1
                job.become("queued")

    def let_questions_lapse(self, swept):
        self.ledger.pass_time(TTL_SECONDS + 1)
        if swept:
            due = self.ledger.read(sweeps.out_of_time)
            self.ledger.write(sweeps.expire, due)
        for job in self.model.jobs.values():
            for asked in job.open.values():
                asked.overdue = asked.expires
            if swept:
                job.expire()
