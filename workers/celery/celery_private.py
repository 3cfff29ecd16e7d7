"""What a worker uses of Celery's internals.

Celery has no asyncio pool, and no hook between taking a message and running its task to the end.
So the pool replaces the threads pool's executor, and reads the message from the arguments that
are meant for Celery's tracer. Nor can an app decline the tasks that are shared with all apps.
"""

import inspect
from typing import Any

from holdover.library_check import private_names_of, require_attributes

__all__ = ["TaskPool", "decline_shared_tasks", "follow_pool_size", "task_id_and_body"]

_TASK_ID, _BODY = 1, 3

with private_names_of("celery"):
    from celery import Celery
    from celery.app.trace import fast_trace_task, trace_task_ret
    from celery.concurrency.thread import TaskPool
    from celery.worker.consumer import Consumer

    require_attributes(Celery, "_task_from_fun")
    require_attributes(Consumer, "_update_prefetch_count")
    require_attributes(TaskPool, "executor", "limit", "on_apply", "on_stop")
    for _tracer in (fast_trace_task, trace_task_ret):
        _names = dict(enumerate(inspect.signature(_tracer).parameters))
        if (_names.get(_TASK_ID), _names.get(_BODY)) != ("uuid", "body"):
            raise AttributeError(f"{_tracer.__name__} takes other arguments")


def decline_shared_tasks(app: Any) -> None:
    """From now on the app takes only Celery's own tasks and Holdover's."""
    register = app._task_from_fun

    def register_if_ours(function: Any, **options: Any) -> Any:
        is_ours = function.__module__.partition(".")[0] in ("celery", "holdover")
        return register(function, **options) if is_ours else None

    app._task_from_fun = register_if_ours


def follow_pool_size(consumer: Any, change: int) -> None:
    """Makes the consumer prefetch as many messages as the resized pool has slots."""
    consumer._update_prefetch_count(change)


def task_id_and_body(tracer_arguments: tuple[Any, ...]) -> tuple[str, str | bytes]:
    body = tracer_arguments[_BODY]
    return tracer_arguments[_TASK_ID], bytes(body) if isinstance(body, memoryview) else body
