"""The Celery tasks. In Flower, one task is one attempt."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from holdover.broker.settings import QUEUES, task_name
from holdover.tasks.execution import FAILED
from holdover.tasks.log import log


class AttemptFailed(Exception):
    """Says no more than that: an error's text may quote a prompt, which Flower must not see."""


class Attempts:
    """A pool may begin a task's attempt ahead of the task, which then only reports on it."""

    def __init__(self, start: Callable[[str, str], Future[str]]) -> None:
        """`start(operation_id, task_id)` gives how the attempt ended."""
        self._start = start
        self._begun: dict[str, Future[str]] = {}

    def begin(self, operation_id: str, task_id: str) -> Future[str]:
        self._begun[task_id] = future = self._start(operation_id, task_id)
        return future

    def outcome(self, operation_id: str, task_id: str) -> str:
        try:
            outcome = (
                self._begun.pop(task_id, None) or self._start(operation_id, task_id)
            ).result()
        except Exception:
            log.exception("attempt broke", operation=operation_id)
            raise AttemptFailed("broke: the worker's log says why") from None
        if outcome == FAILED:
            raise AttemptFailed("failed: `holdover status` says why")
        return outcome


def register_tasks(app: Any, attempts: Attempts) -> None:
    def attempt(task: Any, operation_id: str) -> str:
        return attempts.outcome(operation_id, task.request.id)

    app.attempts = attempts
    for queue in QUEUES:
        app.task(attempt, name=task_name(queue), bind=True, throws=(AttemptFailed,), shared=False)
