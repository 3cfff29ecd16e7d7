"""Celery's threads pool, without a thread for each attempt to wait in.

It counts the slots, and calls the two halves of each task that `tasks/celery_tasks.py` describes.
"""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from holdover.tasks import celery_tasks
from holdover.workers.celery.celery_private import TaskPool, task_id_and_body


class AttemptPool(TaskPool):  # type: ignore[misc]
    # Otherwise Celery would forbid a node to wait for one of the application's own tasks.
    task_join_will_block = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.executor = ThreadPoolExecutor(1, thread_name_prefix="holdover-reporter")
        self._running = 0
        self._changed = threading.Condition()
        self.on_slot_freed: Callable[[], object] = lambda: None

    @property
    def free_slots(self) -> int:
        return max(0, int(self.limit) - self._running)

    @property
    def info(self) -> dict[str, int]:
        """The pool's figures, for the worker's page in Flower."""
        return {"max-concurrency": self.limit, "free-slots": self.free_slots}

    def on_apply(
        self,
        target: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Any,
        callback: Callable[[Any], None],
        accept_callback: Callable[[int, float], None],
        **_: Any,
    ) -> None:
        began = time.monotonic()

        def finish(attempt: Future[str]) -> None:
            try:
                failed, value, _ = celery_tasks.finish(attempt, lambda: target(*args))
                callback((failed, value, time.monotonic() - began))
            finally:
                self._count(-1)
                self.on_slot_freed()

        self._count(+1)
        accept_callback(os.getpid(), began)
        attempt = celery_tasks.begin(self.app.attempt_host, *task_id_and_body(args))
        attempt.add_done_callback(lambda ended: self.executor.submit(finish, ended))

    def on_stop(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running)
        super().on_stop()

    def _count(self, change: int) -> None:
        with self._changed:
            self._running += change
            self._changed.notify_all()
