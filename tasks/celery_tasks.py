"""The Celery tasks. In Flower, one task is one attempt.

The pool begins the attempt. The task runs once that has ended, to tell Celery how.
"""

from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any

from holdover.broker.settings import task_name
from holdover.ledger import queues
from holdover.tasks.execution import FAILED
from holdover.telemetry.log import log

ended_attempt: ContextVar[Future[str] | None] = ContextVar("ended_attempt", default=None)


class AttemptFailed(Exception):
    """Says no more than that: an error's text may quote a prompt, which Flower must not see."""


def report(operation_id: str) -> str:
    if (attempt := ended_attempt.get()) is None:
        raise AttemptFailed("refused: Holdover did not send this message")
    try:
        outcome = attempt.result()
    except Exception:
        log.exception("attempt broke", operation=operation_id)
        raise AttemptFailed("broke: the worker's log says why") from None
    if outcome == FAILED:
        raise AttemptFailed("failed: `holdover status` says why")
    return outcome


def register_tasks(app: Any) -> None:
    for queue in queues.SHARED:
        app.task(report, name=task_name(queue), throws=(AttemptFailed,), shared=False)
