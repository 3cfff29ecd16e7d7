"""Checks the config's `[celery]` table."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from celery.app.defaults import SETTING_KEYS
from pydantic import NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from holdover.config import Config
from holdover.config.tables import Seconds, Text
from holdover.errors import ConfigError, suggest

_SETTINGS: dict[str, Any] = {
    "broker_connection_timeout": Seconds,
    "broker_failover_strategy": Literal["round-robin", "shuffle"],
    "broker_heartbeat": NonNegativeInt,
    "broker_heartbeat_checkrate": Seconds,
    "broker_login_method": Literal["PLAIN", "AMQPLAIN", "EXTERNAL"],
    "broker_pool_acquire_timeout": Seconds,
    "broker_pool_limit": PositiveInt,
    "broker_transport_options": dict[str, Any],
    "broker_use_ssl": bool | dict[str, Any],
    "control_exchange": Text,
    "control_queue_expires": Seconds,
    "control_queue_ttl": Seconds,
    "event_exchange": Text,
    "event_queue_expires": Seconds,
    "event_queue_prefix": Text,
    "event_queue_ttl": Seconds,
    "task_send_sent_event": bool,
    "worker_concurrency": PositiveInt,
    "worker_enable_remote_control": bool,
    "worker_send_task_events": bool,
}
# Why each of Celery's other settings is refused. The first pattern that is found decides.
_REASONS = {
    "^broker_(.*url|transport|host|port|user|password|vhost)$": (
        "The broker's address is `broker`, at the top of the config"
    ),
    "serializer|accept_content|compression|protocol|^security_": (
        "A message is an operation ID in plain JSON, and workers read nothing else"
    ),
    "eager": "Jobs run on workers only, under a lease",
    "result|^(cache|database|redis)_": "Results are kept in the ledger, and in no result backend",
    "^beat_": "Holdover's schedules are its [schedules.NAME] tables",
    "^(control|event)_queue_": "Holdover declares these queues in a way that each broker accepts",
    "rate_limit": "Limits that hold across workers are set on agents and servers",
    "routes|queue|exchange|routing|priority|_direct$": (
        "Sweepers must know each job's queue. `namespace` names the queues, and "
        "`holdover worker --agents` divides the work"
    ),
    "acks_|prefetch|worker_lost|cancel_long": (
        "A worker takes a message only for a free slot, and the ledger decides what runs again"
    ),
    "retry|retries": "A worker always connects again, and a submit never waits for the broker",
    "time_limit": "Stopping a job midway could lose a tool's result. Give the job a deadline",
    "shutdown": "`shutdown_seconds` says how long a worker takes to stop",
    "_log|stdouts": "Holdover sets up a worker's log itself",
    "pool|per_child|autoscaler|consumer": "Holdover's workers have a pool of their own",
    "": "Holdover does not use that part of Celery",
}


def user_settings(config: Config) -> dict[str, Any]:
    config.environment.require("celery")
    for name in config.celery:
        if name in SETTING_KEYS and name not in _SETTINGS:
            reason = next(why for pattern, why in _REASONS.items() if re.search(pattern, name))
            raise refusal(config, name, f"leave it out. {reason}.")
    return checked(config, "", config.celery, _SETTINGS, SETTING_KEYS)


def checked(
    config: Config,
    prefix: str,
    table: Mapping[str, Any],
    types: Mapping[str, Any],
    other_names: Iterable[str] = (),
) -> dict[str, Any]:
    """The table with each value as its type. No message quotes a value, which may be a secret."""
    values = {}
    for name, value in table.items():
        if name not in types:
            hint = suggest(name, {*types, *other_names})
            hint = hint if hint.endswith("?") else suggest(name, types)
            raise refusal(config, prefix + name, f"there is no such setting here. {hint}")
        try:
            values[name] = TypeAdapter(types[name]).validate_python(value)
        except ValidationError as error:
            faults = " or ".join(each["msg"].removeprefix("Input ") for each in error.errors())
            raise refusal(config, prefix + name, f"{faults}.") from None
    return values


def refusal(config: Config, key: str, message: str) -> ConfigError:
    return ConfigError(f"{config.path}, celery.{key}: {message}")
