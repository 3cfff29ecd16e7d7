"""Publishes operation IDs. A broker that is down fails nobody: sweepers publish again later."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from kombu.exceptions import ChannelError

from holdover.broker.settings import celery_app, queue_name, task_name
from holdover.config import Config
from holdover.ledger.transaction import Message

_LONGEST_REST_SECONDS = 4

log = logging.getLogger(__name__)


class _Resting(Exception):
    """The broker was slow to fail a moment ago, and is not tried yet."""


class Publisher:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._app = celery_app(config)
        self._lock = threading.Lock()
        self._connection: Any = None
        self.fault: str | None = None
        self._resting_until = 0.0

    def publish(self, messages: Sequence[Message]) -> None:
        with self._tolerating_outages():
            producer = self._app.amqp.Producer(self._connect(), auto_declare=False)
            for message in messages:
                self._app.send_task(
                    task_name(message.queue),
                    [message.operation_id],
                    queue=queue_name(self._config, message.queue),
                    producer=producer,
                    ignore_result=True,
                )

    def length(self, queue: str) -> int | None:
        """How many messages wait on a queue. None while the broker is down."""
        with self._tolerating_outages():
            channel = self._connect().default_channel
            try:
                name = queue_name(self._config, queue)
                return int(channel.queue_declare(name, passive=True).message_count)
            except ChannelError:  # To Redis, an empty queue does not exist.
                return 0
        return None

    def send_event(self, kind: str, node: str, **fields: Any) -> None:
        """Tell Flower something, in the name of the Celery worker `node`."""
        with self._tolerating_outages():
            options = {"hostname": node, "buffer_while_offline": False}
            with self._app.events.Dispatcher(self._connect(), **options) as dispatcher:
                dispatcher.send(kind, **fields)

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.release()
                self._connection = None

    def _connect(self) -> Any:
        if time.monotonic() < self._resting_until:
            raise _Resting
        if self._connection is None:
            # kombu would otherwise try to connect for ever.
            self._connection = self._app.connection_for_write(transport_options={"max_retries": 0})
        return self._connection

    @contextlib.contextmanager
    def _tolerating_outages(self) -> Iterator[None]:
        with self._lock:
            began = time.monotonic()
            try:
                yield
                self.fault = None
            except _Resting:
                pass
            except Exception as error:  # Each transport has errors of its own, and none is fatal.
                if self.fault is None:
                    log.warning(
                        "The broker is unreachable (%s). Jobs wait until it is back.", error
                    )
                self.fault = str(error).rstrip(".")
                # A frozen broker costs a timeout, which callers must not all pay one after another.
                now = time.monotonic()
                self._resting_until = now + min(2 * (now - began), _LONGEST_REST_SECONDS)
                if self._connection is not None:
                    self._connection.collect()
                    self._connection = None
