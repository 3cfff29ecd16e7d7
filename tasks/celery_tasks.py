"""The Celery tasks. In Flower, one task is one attempt."""

from collections.abc import Callable
from typing import Any

from holdover.broker.settings import QUEUES, task_name
from holdover.tasks.execution import FAILED
from holdover.tasks.log import log


class AttemptFailed(Exception):
    """Says no more than that: an error's text may quote a prompt, which Flower must not see."""


def register_tasks(app: Any, run_attempt: Callable[[str, str], str]) -> None:
    """`run_attempt(operation_id, task_id)` returns how the attempt ended."""

    def attempt(task: Any, operation_id: str) -> str:
        try:
            outcome = run_attempt(operation_id, task.request.id)
        except Exception:
            log.exception("attempt broke", operation=operation_id)
            raise AttemptFailed("broke: the worker's log says why") from None
        if outcome == FAILED:
            raise AttemptFailed("failed: `holdover status` says why")
        return outcome

    for queue in QUEUES:
        app.task(attempt, name=task_name(queue), bind=True, throws=(AttemptFailed,), shared=False)
