"""Decides the answer to every question of a soak, and remembers what was said."""

import random
import time
from collections import defaultdict
from typing import Any

from benchmarks.soak.fleet import Fleet
from benchmarks.soak.jobs import Job
from benchmarks.soak.judge import DECLINED
from benchmarks.soak.plain_log import PlainLog
from holdover import Question

_DECLINED_SHARE = 0.15

Reply = tuple[str, dict[str, Any]]


class Person:
    def __init__(self, log: PlainLog, fleet: Fleet, timeout_seconds: float, seed: int) -> None:
        self._log = log
        self._fleet = fleet
        self._timeout_seconds = timeout_seconds
        self._seed = seed
        self._seen_at: dict[str, float] = {}
        # Kept, so that an answer whose commit was in doubt is given again just as it was.
        self.replies: dict[str, Reply] = {}
        self.answers = defaultdict[str, list[str]](list)
        self.doubted: set[str] = set()

    def reply_to(self, question: Question, job: Job | None) -> Reply | None:
        """Returns None while it is too early to tell. A child has no `job`."""
        if job and job.repeats_steps and question.request_type == "approval":
            # The steps left behind had used this tool. The judge sees it if the call is a repeat.
            self.replies[question.question_id] = "accept", {}
        if question.question_id not in self.replies:
            decide = self._reconcile if question.request_type == "reconcile" else self._fill_in
            if (reply := decide(question)) is not None:
                self.replies[question.question_id] = reply
        return self.replies.get(question.question_id)

    def _fill_in(self, question: Question) -> Reply:
        """The code is the question's own ID, so no two answers are alike."""
        item = question.arguments["item"]
        given = self.answers[item]
        is_interrupt = question.request_type == "interrupt"
        if random.Random(f"{self._seed} {item} {len(given)}").random() < _DECLINED_SHARE:
            given.append(DECLINED)
            return ("accept", {"value": DECLINED}) if is_interrupt else ("decline", {})
        given.append(question.question_id)
        return "accept", {"value" if is_interrupt else "code": question.question_id}

    def _reconcile(self, question: Question) -> Reply | None:
        item = question.arguments["item"]
        self.doubted.add(item)
        seen_at = self._seen_at.setdefault(question.question_id, time.monotonic())
        # A worker that froze halfway through sending finishes that when it wakes.
        may_be_on_its_way = self._fleet.awake_seconds(seen_at) < self._timeout_seconds
        is_running, receipt = self._log.look_up(item)
        if receipt is not None:
            return "done", {"result": receipt}
        return None if may_be_on_its_way or is_running else ("retry", {})
