"""kombu's options for each kind of broker: Holdover's own, under `broker_transport_options`."""

from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from holdover.broker.addresses import Kind
from holdover.broker.celery_table import checked, refusal
from holdover.config import Config
from holdover.config.folders import make_state_folder
from holdover.config.tables import Seconds, Text

TIMEOUT_SECONDS = 2

_KEY = "broker_transport_options"
_REDIS_SOCKET = {
    "socket_connect_timeout": TIMEOUT_SECONDS,
    "socket_timeout": TIMEOUT_SECONDS,
    "socket_keepalive": True,
}
_REDIS_QUEUES = {
    "queue_order_strategy": "holdover.broker.order:ResumedFirst",
    "priority_steps": [0],
    # The ledger brings back a dead worker's jobs. With this on, kombu would also deliver a long
    # attempt's message again, and those of any other Celery app in the same Redis database.
    "ack_emulation": False,
}
_SOCKET_TYPES = {
    "socket_connect_timeout": Seconds,
    "socket_timeout": Seconds,
    "socket_keepalive": bool,
}
_REDIS_TYPES = _SOCKET_TYPES | {
    "client_name": Text,
    "global_keyprefix": str,
    "health_check_interval": PositiveInt,
    "max_connections": PositiveInt,
    "retry_on_timeout": bool,
    "visibility_timeout": Seconds,
}
_TYPES: dict[Kind, dict[str, Any]] = {
    Kind.EMBEDDED: {},
    Kind.REDIS: _REDIS_TYPES,
    Kind.SENTINEL: _REDIS_TYPES
    | {"master_name": Text, "min_other_sentinels": NonNegativeInt, "sentinel_kwargs": dict},
    Kind.RABBITMQ: {
        "client_properties": dict[str, str],
        "confirm_publish": bool,
        "read_timeout": Seconds,
        "write_timeout": Seconds,
    },
}
_SENTINEL_TYPES = _SOCKET_TYPES | {"username": Text, "password": Text, "ssl": bool}


def transport_options(
    config: Config, kind: Kind, table: dict[str, Any], tls: dict[str, Any]
) -> dict[str, Any]:
    for name in table:
        if name in _REDIS_QUEUES:
            reason = "Holdover decides in which order messages are taken, and what runs again."
            raise refusal(config, f"{_KEY}.{name}", f"leave it out. {reason}")
    if kind is Kind.EMBEDDED and table:
        raise refusal(config, _KEY, "the embedded broker has none. Set `broker`, or leave it out.")
    given = checked(config, f"{_KEY}.", table, _TYPES[kind])
    match kind:
        case Kind.EMBEDDED:
            return {"folder": str(make_state_folder(config) / "broker")}
        case Kind.RABBITMQ:
            # Short of memory or disk, RabbitMQ stops reading, and py-amqp would wait for ever.
            return {"read_timeout": TIMEOUT_SECONDS, "write_timeout": TIMEOUT_SECONDS} | given
        case Kind.REDIS:
            return _REDIS_SOCKET | _REDIS_QUEUES | given
        case Kind.SENTINEL:
            sentinels = {"sentinel_kwargs": _for_sentinels(config, given, tls)}
            return _REDIS_SOCKET | _REDIS_QUEUES | given | sentinels


def _for_sentinels(config: Config, given: dict[str, Any], tls: dict[str, Any]) -> dict[str, Any]:
    """The Sentinels are asked on connections of their own, which inherit nothing."""
    if "master_name" not in given:
        raise refusal(config, _KEY, 'Sentinel needs the name of its master: master_name = "NAME".')
    prefix, table = f"{_KEY}.sentinel_kwargs.", given.get("sentinel_kwargs", {})
    sockets = {name: given.get(name, value) for name, value in _REDIS_SOCKET.items()}
    # Without retries, a Sentinel that is down is passed over at once.
    ours = sockets | {"retry": None, "ssl": bool(tls)} | tls
    return ours | checked(config, prefix, table, _SENTINEL_TYPES)
