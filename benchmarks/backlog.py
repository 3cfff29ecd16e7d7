"""How many new jobs overtake an answered one, while every slot is busy and the queue is long."""

import argparse
import contextlib
import time

from benchmarks.interrupts import run_command
from benchmarks.load.agent import Plan
from benchmarks.load.figures import Figures, positive
from benchmarks.load.systems import STACKS, Holdover
from benchmarks.stack import Stack
from holdover.broker.publisher import Publisher
from holdover.ledger.sql.transaction import Message
from holdover.workers.celery.app import DEFAULT_CONCURRENCY

_MOST_OVERTAKERS = 50
_TITLES = {
    "queued": "messages on the queue of new jobs",
    "overtakers": "new jobs that started first (target: 0)",
    "wait": "end of a job to the answered call's next round, ms",
}


class Backlog:
    """Jobs that keep their slots until they are let go, one by one."""

    def __init__(self, system: Holdover, publisher: Publisher, queued: int) -> None:
        self._system, self._publisher = system, publisher
        jobs = system.new_jobs(DEFAULT_CONCURRENCY + queued)
        self._unreleased = set(jobs)
        system.submit_many(jobs, Plan(calls=0, is_held=True))
        self._fill_slots()
        # Sweepers feed a bulk submit to the broker bit by bit. Single submits put all of it there.
        unpublished = jobs[DEFAULT_CONCURRENCY + (publisher.length("run") or 0) :]
        publisher.publish([Message(job, "run") for job in unpublished])

    def answer(self, job: str, question_id: str) -> dict[str, float]:
        system = self._system
        self._fill_slots()
        queued, started = self._publisher.length("run") or 0, system.count("start")
        system.client.answer(question_id, "accept", {"code": "7"})
        freed_at = self._free_a_slot(job)
        while job not in system.moments("effect"):
            if system.count("start") - started >= _MOST_OVERTAKERS:
                return {"queued": queued, "overtakers": _MOST_OVERTAKERS}
            self._free_a_slot(job)
        resumed_at = system.first("effect", job)
        starts = sum(times[0] < resumed_at for times in system.moments("start").values())
        wait = 1000 * (resumed_at - freed_at)
        return {"queued": queued, "overtakers": starts - started, "wait": wait}

    def _free_a_slot(self, answered: str) -> float:
        """Returns when the slot came free, once some job has taken it."""
        system, held = self._system, min(self._held())
        self._unreleased.remove(held)
        (system.folder / held).touch()
        system.until(
            lambda: self._is_full() or answered in system.moments("effect"), "a job for the slot"
        )
        return system.first("end", held)

    def _fill_slots(self) -> None:
        self._system.until(self._is_full, "a job for every slot")
        time.sleep(0.3)  # This pause gives a worker time to prefetch.

    def _is_full(self) -> bool:
        return len(self._held()) >= DEFAULT_CONCURRENCY

    def _held(self) -> set[str]:
        return self._system.moments("start").keys() & self._unreleased


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.backlog", description=__doc__)
    parser.add_argument("--queued", type=positive, default=10_000, help="new jobs (10000)")
    parser.add_argument("--answers", type=positive, default=10, help="for each stack (10)")
    options = parser.parse_args()
    figures = Figures()
    for name in STACKS:
        with Stack() as stack:
            system = Holdover(name, stack, DEFAULT_CONCURRENCY)
            parked = system.new_jobs(options.answers)
            for job in parked:
                system.submit(job, Plan("ask", calls=1))
            questions = {job: system.question_of(job) for job in parked}
            with contextlib.closing(Publisher(system.client.config)) as publisher:
                # Each answer uses up one of the new jobs.
                backlog = Backlog(system, publisher, options.queued + options.answers)
                for job, question_id in questions.items():
                    figures.add(name, backlog.answer(job, question_id))
    print(f"All {DEFAULT_CONCURRENCY} slots are busy. After an answer, they are freed one by one.")
    print(f"Median (range) of {options.answers} answers. Counting stops at {_MOST_OVERTAKERS}.\n")
    print(figures.table(_TITLES))
    return 1 if any(any(figures.of(name, "overtakers")) for name in STACKS) else 0


if __name__ == "__main__":
    run_command(main)
