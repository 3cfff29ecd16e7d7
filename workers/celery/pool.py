"""Celery's threads pool, without a thread for each attempt to wait in.

The attempt begins on the host's event loop at once. Its task runs afterwards, to tell Celery.
"""

import json
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from celery.concurrency.thread import TaskPool

from holdover.tasks.celery_tasks import ended_attempt


class AttemptPool(TaskPool):  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.executor = ThreadPoolExecutor(1, thread_name_prefix="holdover-reporter")
        self._running = 0
        self._changed = threading.Condition()
        self.on_slot_freed: Callable[[], object] = lambda: None

    @property
    def free_slots(self) -> int:
        return max(0, int(self.limit) - self._running)

    def on_apply(
        self,
        target: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Any,
        callback: Callable[[Any], None],
        accept_callback: Callable[[int, float], None],
        **_: Any,
    ) -> None:
        task_id, body = args[1], args[3]
        began = time.monotonic()

        def report(attempt: Future[str] | None) -> None:
            ended_attempt.set(attempt)
            try:
                failed, value, _ = target(*args)
                callback((failed, value, time.monotonic() - began))
            finally:
                self._count(-1)
                self.on_slot_freed()

        self._count(+1)
        accept_callback(os.getpid(), began)
        try:
            ((operation_id,), *_) = json.loads(
                bytes(body) if isinstance(body, memoryview) else body
            )
        except (TypeError, ValueError):  # Not one of Holdover's messages. Celery refuses it.
            self.executor.submit(report, None)
            return
        attempt = self.app.begin_attempt(str(operation_id), task_id)
        attempt.add_done_callback(lambda ended: self.executor.submit(report, ended))

    def on_stop(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running)
        super().on_stop()

    def _count(self, change: int) -> None:
        with self._changed:
            self._running += change
            self._changed.notify_all()
