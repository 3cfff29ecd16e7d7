"""Talks to the broker on a thread of its own, so that a broker that hangs holds up no write."""

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from holdover.broker.publisher import Publisher
from holdover.broker.transport_options import TIMEOUT_SECONDS
from holdover.ledger.execution.sweeps import LostWorker
from holdover.ledger.sql.transaction import Message
from holdover.workers.names import node_name

_PATIENCE_SECONDS = 0.5


class BackgroundPublisher:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="holdover-broker")

    def publish(self, messages: Sequence[Message]) -> None:
        self._thread.submit(self._publisher.publish, messages)

    def length(self, queue: str) -> int | None:
        """The queue's length after all earlier publishes, or None if the broker is down or slow."""
        counting = self._thread.submit(self._publisher.length, queue)
        try:
            return counting.result(_PATIENCE_SECONDS)
        except TimeoutError:
            counting.cancel()
            return None

    def report_lost(self, worker: LostWorker) -> None:
        """Sends a dead worker's last events, or Flower would show its tasks as running for ever."""
        send, node = self._publisher.send_event, node_name(worker.name, worker.host)
        for attempt in worker.attempts:
            lost = {"uuid": attempt.task_id, "exception": "worker lost", "traceback": None}
            self._thread.submit(send, "task-failed", node, **lost)
        self._thread.submit(send, "worker-offline", node)

    def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            self._thread.submit(self._publisher.close).result(TIMEOUT_SECONDS)
