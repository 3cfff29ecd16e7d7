"""The Celery settings that producers, workers and Flower share."""

from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from kombu import Queue as CeleryQueue
from kombu.transport import TRANSPORT_ALIASES

from holdover.config import Config
from holdover.config.folders import make_state_folder
from holdover.errors import ConfigError
from holdover.ledger import queues

TIMEOUT_SECONDS = 2

TRANSPORT_ALIASES["embedded"] = "holdover.broker.embedded:Transport"
_SCHEMES = ("redis", "rediss", "redis+socket")


class _App(Celery):  # type: ignore[misc]
    """Keeps to its own broker. In Celery's settings, a host application's variables come first."""

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(url or self.conf["holdover_broker"], **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(url or self.conf["holdover_broker"], **options)


def queue_name(config: Config, queue: str) -> str:
    return f"{config.namespace}.{queue}"


def celery_queue(config: Config, queue: str) -> CeleryQueue:
    name = queue_name(config, queue)
    return CeleryQueue(name, routing_key=name)


def task_name(queue: str) -> str:
    return f"holdover.{queues.kind(queue)}"


def celery_app(config: Config) -> Celery:
    config.environment.require("namespace")
    url, options = _connection(config)
    # A producer may be an application whose own Celery app must stay the current one. Without a
    # source, Celery would also read that application's CELERY_CONFIG_MODULE.
    app = _App("holdover", set_as_current=False, fixups=[], config_source={"holdover_broker": url})
    app.conf.update(
        broker_url=url,
        broker_read_url=url,
        broker_write_url=url,
        broker_transport_options=options,
        broker_connection_timeout=TIMEOUT_SECONDS,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        task_queues=[celery_queue(config, queue) for queue in queues.SHARED],
        task_default_queue=queue_name(config, queues.RUN),
        task_ignore_result=True,
        task_publish_retry=False,
        accept_content=["json"],
    )
    app.backend_cls = "disabled"
    return app


def _connection(config: Config) -> tuple[str, dict[str, Any]]:
    if config.broker is None:
        return "embedded://localhost", {"folder": str(make_state_folder(config) / "broker")}
    config.environment.require("broker")
    try:
        address = urlsplit(config.broker)
        valid = address.scheme in _SCHEMES and address.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(
            f"{config.path}, broker: write redis://HOST:PORT/NUMBER, "
            "or leave it out for the embedded broker."
        )
    return config.broker, {
        "queue_order_strategy": "holdover.broker.order:ResumedFirst",
        "priority_steps": [0],
        "socket_connect_timeout": TIMEOUT_SECONDS,
        "socket_timeout": TIMEOUT_SECONDS,
        "socket_keepalive": True,
    }
