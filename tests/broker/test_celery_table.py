"""The config's `broker` and `[celery]`, before anything connects."""

import re
import tomllib

import pytest

from holdover.broker.settings import celery_app
from holdover.config import parse_config
from holdover.errors import ConfigError
from tests.support.docs import example

REDIS, RABBITMQ, SENTINEL = (f"{kind}://127.0.0.1" for kind in ("redis", "amqp", "sentinel"))


def app_for(folder, **keys):
    keys = {key: value for key, value in keys.items() if value is not None}
    return celery_app(parse_config(keys, folder / "holdover.toml"))


@pytest.mark.parametrize(
    ("broker", "table", "message"),
    [
        (REDIS, "broker_hartbeat = 1", "Did you mean 'broker_heartbeat'?"),
        (REDIS, "BROKER_USE_SSL = true", "Did you mean 'broker_use_ssl'?"),
        (REDIS, "xyz = 1", "Choose from: broker_connection_timeout"),
        (REDIS, "broker_heartbeat = 'secret'", "broker_heartbeat: should be a valid integer"),
        (REDIS, "broker_heartbeat = '${NOT_SET}'", "needs the environment variable NOT_SET"),
        (REDIS, "broker_url = 'secret'", "address is `broker`"),
        (REDIS, "task_acks_late = false", "only for a free slot"),
        (REDIS, "worker_prefetch_multiplier = 4", "only for a free slot"),
        (REDIS, "task_serializer = 'pickle'", "plain JSON"),
        (REDIS, "accept_content = ['pickle']", "plain JSON"),
        (REDIS, "result_backend = 'secret'", "kept in the ledger"),
        (REDIS, "task_routes = {}", "`holdover worker --agents`"),
        (REDIS, "task_always_eager = true", "under a lease"),
        (REDIS, "task_time_limit = 5", "deadline"),
        (REDIS, "worker_pool = 'prefork'", "a pool of their own"),
        (REDIS, "s3_bucket = 'secret'", "does not use that part"),
        (REDIS, "broker_transport_options.priority_steps = [1]", "in which order"),
        (REDIS, "broker_transport_options.socket_timout = 1", "Did you mean 'socket_timeout'?"),
        (RABBITMQ, "broker_transport_options.master_name = 'm'", "no such setting here"),
        (SENTINEL, "", 'master_name = "NAME"'),
        (None, "broker_transport_options.folder = 'x'", "embedded broker has none"),
        (None, "broker_use_ssl = true", "not on a network"),
        ("amqps://127.0.0.1", "broker_use_ssl = false", "means TLS"),
        (REDIS, "broker_use_ssl.ssl_ca_cert = 'x'", "Did you mean 'ssl_ca_certs'?"),
        (REDIS, "broker_use_ssl.ssl_ca_certs = 'secret'", "cannot read that file"),
        (REDIS, "broker_use_ssl.ssl_cert_reqs = 'optional'", "should be 'required'"),
        ("rediss://127.0.0.1?ssl_cert_reqs=none", "", "[celery.broker_use_ssl]"),
        ("amqp://ann:1/secret@127.0.0.1", "", "percent-encoded"),
        ("amqp://ann:a;secret@127.0.0.1", "", "percent-encoded"),
        ("redis://127.0.0.1/secret", "", "redis://HOST:PORT/NUMBER"),
        (f"{REDIS};{RABBITMQ}", "", "redis://HOST:PORT/NUMBER"),
        (f"{REDIS};{REDIS}", "", "name its Sentinels"),
    ],
)
def test_a_bad_setting_is_refused_with_what_to_do(tmp_path, broker, table, message):
    with pytest.raises(ConfigError, match=re.escape(message)) as refusal:
        app_for(tmp_path, broker=broker, celery=tomllib.loads(table))
    assert "secret" not in str(refusal.value)


def test_settings_reach_celery_and_transport_options_join_holdovers(tmp_path, monkeypatch):
    monkeypatch.setenv("SECONDS_TO_WAIT", "7")
    options = {"socket_timeout": "${SECONDS_TO_WAIT}"}
    table = {"broker_transport_options": options, "control_exchange": "ours"}
    app = app_for(tmp_path, broker=REDIS, celery=table)
    merged = app.connection_for_write().transport_options
    assert (merged["socket_timeout"], merged["socket_connect_timeout"]) == (7, 2)
    assert app.control.mailbox.exchange.name == "ours.pidbox"


@pytest.mark.parametrize("words", ["amqps://", "rediss://", "master_name", "control_exchange"])
def test_the_manuals_examples_are_accepted(tmp_path, monkeypatch, words):
    text = example("docs/how-to/infrastructure.md", words)
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "secret")
    (tmp_path / "ca.pem").touch()
    connection = app_for(tmp_path, **tomllib.loads(text)).connection_for_read()
    assert bool(connection.ssl) == words.endswith("s://")
    assert "secret" not in connection.as_uri()
