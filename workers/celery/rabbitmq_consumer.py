"""Takes a message from RabbitMQ only for a free slot, and answered jobs first.

RabbitMQ 4 limits what it sends for each queue, not for each worker, so a busy worker would sit on
jobs that others could run. Instead a worker listens only while it has room and the queues are
empty. Otherwise it fetches one message for each slot that comes free.
"""

import contextlib
from collections import deque
from typing import Any

from holdover.broker.kombu_private import RawConsumer
from holdover.broker.order import ResumedFirst
from holdover.workers.celery.pool import AttemptPool


class RabbitMqConsumer(RawConsumer):
    """Celery makes one for each connection, and uses it on the thread of its hub."""

    def __init__(self, worker: Any, connection: Any, **options: Any) -> None:
        self._hub = worker.hub
        self._pool: AttemptPool = worker.pool
        self._order = ResumedFirst()
        self._arrived: deque[Any] = deque()
        self._listening = False
        super().__init__(connection.channel(), **options)
        self.channel.basic_qos(0, 1, False)

    def qos(self, *_: Any, **__: Any) -> None:
        """Does nothing, because Celery would raise each queue's prefetch to the number of slots."""

    def consume(self, no_ack: bool | None = None) -> None:
        self._stop_listening()  # Flower can add a queue at any time.
        self._pool.on_slot_freed = lambda: self._hub.call_soon(_nothing)  # It wakes the hub.
        self._hub.on_tick.add(self._fill_slots)

    def cancel(self) -> None:
        self._hub.on_tick.discard(self._fill_slots)
        self._stop_listening()

    close = cancel

    def _fill_slots(self) -> None:
        if not self._listening and (free := self._pool.free_slots):
            if self._fetch(free) < free:
                self._listening = True
                super().consume()
            self._read_on()
        while self._arrived and self._pool.free_slots:
            self._take(self._arrived.popleft())
        if self._listening and not self._pool.free_slots:
            self._stop_listening()
            self._read_on()

    def _fetch(self, most: int) -> int:
        names = [queue.name for queue in self.queues]
        if set(names) != set(self._order.items):
            self._order.update(names)
        taken = 0
        empty: set[str] = set()
        while taken < most and len(empty) < len(names):
            name = next(each for each in self._order.consume(len(names)) if each not in empty)
            if (message := self.channel.basic_get(name)) is None:
                empty.add(name)
            else:
                self._order.rotate(name)
                self._take(message)
                taken += 1
        return taken

    def on_raw_message(self, message: Any) -> None:
        self._arrived.append(message)

    def _take(self, raw: Any) -> None:
        # The message is acknowledged at once, so no attempt can outlast RabbitMQ's
        # consumer_timeout. If this worker dies, the ledger brings the job back.
        self.channel.basic_ack(raw.delivery_tag)
        message = self.channel.message_to_python(raw)
        message.accept = self.accept
        message.ack = message.reject = _nothing
        self.on_message(message)

    def _stop_listening(self) -> None:
        self._listening = False
        super().cancel()
        while self._arrived:
            self.channel.basic_reject(self._arrived.pop().delivery_tag, requeue=True)

    def _read_on(self) -> None:
        """Drains messages that TLS has already decrypted, because those would not wake the hub."""
        with contextlib.suppress(TimeoutError):
            while True:
                self.channel.connection.drain_events(timeout=0)


def _nothing(*_: Any, **__: Any) -> None:
    pass
