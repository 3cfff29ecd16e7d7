"""Publishes operation IDs. A broker that is down raises no error: sweepers publish later."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kombu.exceptions import ChannelError

from holdover.broker.addresses import Kind
from holdover.broker.settings import celery_app, queue_name, task_name
from holdover.config import Config
from holdover.ledger.sql.transaction import Message
from holdover.telemetry.log import log

T = TypeVar("T")

_AT_ONCE_SECONDS = 0.5
_LONGEST_REST_SECONDS = 4


class Publisher:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._app = celery_app(config)
        self._lock = threading.Lock()
        self._connection: Any = None
        self.fault: str | None = None
        self._resting_until = 0.0

    def publish(self, messages: Sequence[Message]) -> None:
        def send(connection: Any) -> None:
            producer = self._app.amqp.Producer(connection, auto_declare=False)
            for message in messages:
                self._app.send_task(
                    task_name(message.queue),
                    [message.operation_id],
                    queue=queue_name(self._config, message.queue),
                    # Flower reads the ID from this. Celery's own form leaves backslashes bare.
                    argsrepr=repr([message.operation_id]),
                    producer=producer,
                    ignore_result=True,
                )

        self._unless_down(send)

    def length(self, queue: str) -> int | None:
        """How many messages wait on a queue. None while the broker is down."""

        def count(connection: Any) -> int:
            channel, name = connection.default_channel, queue_name(self._config, queue)
            try:
                return int(channel.queue_declare(name, passive=True).message_count)
            except ChannelError as error:
                # To Redis, an empty queue does not exist. RabbitMQ closes the channel over a
                # missing one, and py-amqp opens it again.
                if str(error.reply_code) == "404":
                    return 0
                raise

        return self._unless_down(count)

    def send_event(self, kind: str, node: str, **fields: Any) -> None:
        """Tell Flower something, in the name of the Celery worker `node`."""

        def send(connection: Any) -> None:
            options = {"hostname": node, "buffer_while_offline": False}
            with self._app.events.Dispatcher(connection, **options) as dispatcher:
                dispatcher.send(kind, **fields)

        self._unless_down(send)

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.release()
                self._connection = None

    def _unless_down(self, work: Callable[[Any], T]) -> T | None:
        with self._lock:
            if (began := time.monotonic()) < self._resting_until:
                return None
            try:
                value = self._on_a_live_connection(work)
            except Exception as error:  # Each transport has errors of its own, and none is fatal.
                fault = str(error).rstrip(".") or type(error).__name__
                if self.fault is None:
                    log.warning(
                        "The broker is unreachable (%s). Jobs wait until it is back.", fault
                    )
                self.fault = fault
                # A frozen broker costs a timeout, which callers must not all pay one after another.
                now = time.monotonic()
                self._resting_until = now + min(2 * (now - began), _LONGEST_REST_SECONDS)
                self._drop_connection()
                return None
            self.fault = None
            return value

    def _on_a_live_connection(self, work: Callable[[Any], T]) -> T:
        if self._connection is not None:
            began = time.monotonic()
            try:
                return work(self._connection)
            except Exception:
                if time.monotonic() - began > _AT_ONCE_SECONDS:
                    raise
                self._drop_connection()  # It was closed while idle, by a restart or a proxy.
        # Each node is tried once, where kombu would try for ever. Sentinels are asked in one go.
        address = self._app.address
        others = len(address.urls) - 1 if address.kind is Kind.RABBITMQ else 0
        once = {"max_retries": others, "connect_retries_timeout": None}
        # Nothing would send heartbeats between two submits, so RabbitMQ must expect none.
        self._connection = self._app.connection_for_write(transport_options=once, heartbeat=0)
        return work(self._connection)

    def _drop_connection(self) -> None:
        if self._connection is not None:
            self._connection.collect()
            self._connection = None
