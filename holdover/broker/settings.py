"""The Celery settings that producers, workers and Flower share."""

from typing import Any

from celery import Celery
from kombu import Queue as CeleryQueue
from kombu.transport import TRANSPORT_ALIASES

from holdover.broker.addresses import Address, Kind, broker_address
from holdover.broker.celery_table import user_settings
from holdover.broker.connections import Connection, NamedConnection
from holdover.broker.tls import tls_options
from holdover.broker.transport_options import TIMEOUT_SECONDS, transport_options
from holdover.config import Config
from holdover.digest import digest
from holdover.ledger import queues

TRANSPORT_ALIASES["embedded"] = "holdover.broker.embedded:Transport"
_LONGEST_QUEUE_NAME_BYTES = 255  # AMQP's limit.


class App(Celery):  # type: ignore[misc]
    """Holdover's Celery app, which shares nothing with the application's own.

    The broker's address is kept out of Celery's settings, because the application's environment
    variables would override it there, and Flower shows those settings.
    """

    address: Address

    def set_current(self) -> None:
        """Does nothing, or a starting worker's app would receive the application's shared tasks."""

    set_default = set_current

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(";".join(self.address.urls), **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(";".join(self.address.urls), **options)


def queue_name(config: Config, queue: str) -> str:
    name = f"{config.namespace}.{queue}"
    if len(name.encode()) > _LONGEST_QUEUE_NAME_BYTES:
        return f"{config.namespace}.{digest(queue)}.{queues.kind(queue)}"
    return name


def celery_queue(config: Config, queue: str) -> CeleryQueue:
    name = queue_name(config, queue)
    return CeleryQueue(name, routing_key=name)


def task_name(queue: str) -> str:
    return f"holdover.{queues.kind(queue)}"


def celery_app(config: Config) -> App:
    config.environment.require("namespace")
    address, given = broker_address(config), user_settings(config)
    tls = tls_options(config, address, given.pop("broker_use_ssl", None))
    options = given.pop("broker_transport_options", {})
    settings = {
        "broker_transport_options": transport_options(config, address.kind, options, tls),
        "broker_use_ssl": tls or False,
        "broker_connection_timeout": TIMEOUT_SECONDS,
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "task_queues": [celery_queue(config, queue) for queue in queues.SHARED],
        "task_default_queue": queue_name(config, queues.RUN),
        "task_ignore_result": True,
        "task_publish_retry": False,
        "accept_content": ["json"],
        "worker_send_task_events": True,
    }
    if address.kind is Kind.RABBITMQ:
        # An exclusive queue would keep a worker from starting while a namesake, or its own lost
        # connection, holds it. RabbitMQ 4 wants any other queue durable. Unused, it expires.
        settings |= {"control_queue_exclusive": False, "control_queue_durable": True}
    # Left to itself, Celery would heed the application's DJANGO_SETTINGS_MODULE, CELERY_LOADER and
    # CELERY_CONFIG_MODULE.
    app = App("holdover", loader="app", fixups=[], config_source=settings | given)
    app.address = address
    app.amqp.Connection = NamedConnection if tls.get("server_hostname", "") is None else Connection
    app.backend_cls = "disabled"
    return app
