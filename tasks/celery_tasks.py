"""The path from a message to an attempt. In Flower, one task is one attempt.

A task that waited for its attempt would hold a thread for as long. So each task has two halves,
which the worker's pool (`workers/celery/pool.py`) calls:

1. `begin`, when Celery has taken a message for a free slot. The host (`workers/host.py`) claims
   the operation in the ledger, and runs `tasks.execution.execute` on its event loop.
2. `finish`, when that attempt has ended. It runs the task that Celery knows, `_report`, whose
   result or exception is what Flower shows.
"""

import json
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from holdover.broker.settings import task_name
from holdover.ledger import queues
from holdover.tasks.execution import FAILED
from holdover.telemetry.log import log

T = TypeVar("T")

# Celery gives a task only the arguments that are in its message.
_ended_attempt: ContextVar[Future[str]] = ContextVar("ended_attempt")


class AttemptHost(Protocol):
    def begin(self, operation_id: str, task_id: str) -> Future[str]:
        """Claims the operation and runs an attempt. The future gives how that ended."""


class AttemptFailed(Exception):
    """Holds no error's text, which may quote a prompt that Flower must not see."""


def register_tasks(app: Any) -> None:
    for queue in queues.SHARED:
        app.task(_report, name=task_name(queue), throws=(AttemptFailed,), shared=False)


def begin(host: AttemptHost, task_id: str, body: str | bytes) -> Future[str]:
    """Starts the attempt that a message asks for, and does not wait for it."""
    try:
        ((operation_id,), *_) = json.loads(body)
    except (TypeError, ValueError):
        refused: Future[str] = Future()
        refused.set_exception(AttemptFailed("refused: Holdover did not send this message"))
        return refused
    return host.begin(str(operation_id), task_id)


def finish(attempt: Future[str], run_task: Callable[[], T]) -> T:
    """Reports an attempt that has ended.

    `run_task` has Celery run `_report`, which sends Celery's signals and the events for Flower.
    """
    _ended_attempt.set(attempt)
    return run_task()


def _report(operation_id: str) -> str:
    try:
        outcome = _ended_attempt.get().result()
    except AttemptFailed:
        raise
    except Exception:
        log.exception("attempt broke", operation=operation_id)
        raise AttemptFailed("broke: the worker's log says why") from None
    if outcome == FAILED:
        raise AttemptFailed("failed: `holdover status` says why")
    return outcome
