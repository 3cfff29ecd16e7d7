import base64
import contextlib
import json
import os
import signal
import socket
import sys

import pytest
from celery import Celery, current_app
from kombu import Exchange
from redis import Redis

from holdover import Client
from holdover.broker.publisher import Publisher
from holdover.broker.settings import celery_app
from holdover.config import parse_config
from holdover.ledger.sql.transaction import Message
from tests.ledger.driver import at_once
from tests.support.processes import Process, until

PREAMBLE = """
import pathlib, signal, sys, kombu
from holdover.broker.publisher import Publisher
from holdover.broker.settings import celery_app
from holdover.config import parse_config
from holdover.ledger.sql.transaction import Message

config = parse_config({}, pathlib.Path("holdover.toml").absolute())
channel = celery_app(config).connection_for_read().default_channel
"""
PRODUCE = """
publisher = Publisher(config)
for n in range(150):
    publisher.publish([Message(f"{sys.argv[1]}-{n}", "run")])
"""
CONSUME = """
print("ready", flush=True)
while True:
    last_round = pathlib.Path("produced").exists()
    while message := channel.basic_get("holdover.run", no_ack=True):
        print(message.decode()[0][0])
    if last_round:
        break
"""
MONITOR = """
events = kombu.Exchange("events", "fanout")
kombu.Queue(sys.argv[1], events, auto_delete=True).declare(channel=channel)
print("ready", flush=True)
signal.pause()
"""


def config_for(folder, **keys):
    return parse_config({"agents": {"clerk": {"model": "m"}}} | keys, folder / "holdover.toml")


def take_all(config, queue):
    with celery_app(config).connection_for_read() as connection:
        messages = iter(lambda: connection.default_channel.basic_get(queue, no_ack=True), None)
        return [message.decode()[0][0] for message in messages]


@pytest.fixture(params=["embedded", "redis"])
def broker(request):
    """The config's keys for each kind of broker."""
    return {} if request.param == "embedded" else {"broker": request.getfixturevalue("redis").url}


@pytest.fixture
def spawn(tmp_path):
    with contextlib.ExitStack() as stack:

        def spawn(script, name):
            command = [sys.executable, "-c", PREAMBLE + script, name]
            process = Process(command, tmp_path / f"{name}.log", cwd=tmp_path)
            stack.callback(process.kill)
            return process

        yield spawn


def test_each_queue_keeps_its_messages_in_order_under_the_namespace(broker, tmp_path):
    config = config_for(tmp_path, namespace="shop", **broker)
    with contextlib.closing(Publisher(config)) as publisher:
        assert publisher.length("run") == 0
        publisher.publish([Message("b", "run"), Message("c", "resume"), Message("a", "run")])
        assert (publisher.length("run"), publisher.length("resume")) == (2, 1)
    assert (take_all(config, "shop.run"), take_all(config, "shop.resume")) == (["b", "a"], ["c"])


def test_resumed_jobs_are_delivered_before_a_backlog_of_new_ones(broker, tmp_path):
    config, got = config_for(tmp_path, **broker), []
    with contextlib.closing(Publisher(config)) as publisher:
        publisher.publish([Message("new", "run")] * 3 + [Message("answered", "resume")] * 2)
    app = celery_app(config)
    with (
        app.connection_for_read() as connection,
        app.amqp.TaskConsumer(connection, callbacks=[lambda body, _: got.append(body[0][0])]),
    ):
        while len(got) < 5:
            connection.drain_events(timeout=30)
    assert got == ["answered"] * 2 + ["new"] * 3


def test_an_answered_job_overtakes_a_backlog_that_is_being_taken(broker, tmp_path):
    config, got = config_for(tmp_path, **broker), []
    app = celery_app(config)
    with (
        contextlib.closing(Publisher(config)) as publisher,
        app.connection_for_read() as connection,
        app.amqp.TaskConsumer(connection, callbacks=[lambda body, _: got.append(body[0][0])]),
    ):
        publisher.publish([Message("new", "run")] * 3)
        connection.drain_events(timeout=30)
        publisher.publish([Message("answered", "resume")])
        connection.drain_events(timeout=30)
    assert got == ["new", "answered"]


def test_a_host_applications_celery_settings_are_ignored(broker, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
            monkeypatch.setenv(f"CELERY_{name}", f"redis://127.0.0.1:{theirs.getsockname()[1]}")
        (tmp_path / "their_settings.py").write_text("CELERY_TASK_SERIALIZER = 'pickle'")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("CELERY_CONFIG_MODULE", "their_settings")
        with Celery("host"), Client(config_for(tmp_path, **broker)) as client:
            client.submit("clerk", "Book", operation_id="op")
            assert current_app.main == "host"
        theirs.setblocking(False)
        with pytest.raises(BlockingIOError):
            theirs.accept()
    monkeypatch.undo()
    assert take_all(client.config, "holdover.run") == ["op"]


def test_the_embedded_broker_loses_and_repeats_nothing_between_processes(spawn, tmp_path):
    consumers = [spawn(CONSUME, name) for name in ("c1", "c2")]
    until(lambda: all(consumer.output for consumer in consumers), "the consumers")
    producers = [spawn(PRODUCE, name) for name in ("p1", "p2")]
    assert [(each.wait(), each.output) for each in producers] == [(0, "")] * 2
    (tmp_path / "produced").touch()
    assert [each.wait() for each in consumers] == [0, 0]
    taken = [line for each in consumers for line in each.output.splitlines()[1:]]
    assert sorted(taken) == sorted(f"{name}-{n}" for name in ("p1", "p2") for n in range(150))


def test_the_embedded_broker_does_not_list_a_long_queue_for_each_message(tmp_path, monkeypatch):
    config, jobs, listed, listdir = config_for(tmp_path), list(map(str, range(100))), [], os.listdir
    with contextlib.closing(Publisher(config)) as publisher:
        publisher.publish([Message(job, "run") for job in jobs])

    def counting(folder):
        listed.extend(names := listdir(folder))
        return names

    monkeypatch.setattr(os, "listdir", counting)
    assert take_all(config, "holdover.run") == jobs
    assert len(jobs) <= len(listed) < 2 * len(jobs)


def test_the_embedded_broker_looks_again_when_others_took_what_it_had_seen(tmp_path):
    config = config_for(tmp_path)
    with (
        contextlib.closing(Publisher(config)) as publisher,
        celery_app(config).connection_for_read() as connection,
    ):
        publisher.publish([Message("first", "run"), Message("second", "run")])
        connection.default_channel.basic_get("holdover.run", no_ack=True)
        assert take_all(config, "holdover.run") == ["second"]
        publisher.publish([Message("third", "run")])
        message = connection.default_channel.basic_get("holdover.run", no_ack=True)
    assert message.decode()[0] == ["third"]


def test_the_embedded_broker_passes_over_a_file_that_a_crash_left_empty(tmp_path):
    config = config_for(tmp_path)
    with contextlib.closing(Publisher(config)) as publisher:
        publisher.publish([Message("torn", "run"), Message("whole", "run")])
    min(config.state_folder.glob("broker/queues/*run/*")).write_bytes(b"")
    assert take_all(config, "holdover.run") == ["whole"]


def test_the_embedded_broker_removes_the_queue_of_a_dead_consumer(spawn, tmp_path):
    config, dead, live = config_for(tmp_path), spawn(MONITOR, "dead"), spawn(MONITOR, "live")
    until(lambda: dead.output == live.output == "ready\n", "the consumers")
    with celery_app(config).connection_for_write() as connection:
        producer = connection.Producer(exchange=Exchange("events", "fanout"))
        producer.publish([["first"]])
        dead.kill()
        producer.publish([["second"]])
    assert list(config.state_folder.glob("broker/queues/*dead")) == []
    assert take_all(config, "live") == ["first", "second"]


def test_redis_sees_the_operation_id_and_nothing_else_of_a_job(redis, tmp_path):
    with Client(config_for(tmp_path, broker=redis.url)) as client:
        client.submit("clerk", "secret prompt", operation_id="op", user="secret", thread="secret")
    with Redis.from_url(redis.url) as store:
        assert [key for key in store.scan_iter() if b"_kombu" not in key] == [b"holdover.run"]
        (raw,) = store.lrange("holdover.run", 0, -1)
    body = base64.b64decode(json.loads(raw)["body"])
    assert json.loads(body)[:2] == [["op"], {}]
    assert b"secret" not in raw + body


def test_a_broker_that_is_down_fails_no_submit_and_is_used_again_when_back(redis, tmp_path):
    config = config_for(tmp_path, broker=redis.url)
    with Client(config) as connected, Client(config) as fresh:
        connected.submit("clerk", "Book")
        redis.kill()
        for client in (connected, connected, fresh):
            assert client.submit("clerk", "Book").status == "queued"
        redis.start()
        until(lambda: connected.submit("clerk", "Book") and take_all(config, "holdover.run"))


def test_a_broker_that_is_down_has_no_length_rather_than_none_waiting(redis, tmp_path):
    with contextlib.closing(Publisher(config_for(tmp_path, broker=redis.url))) as publisher:
        assert publisher.length("run") == 0
        redis.kill()
        assert (publisher.length("run"), publisher.length("run")) == (None, None)


def test_a_frozen_broker_fails_no_submit(redis, tmp_path):
    config = config_for(tmp_path, broker=redis.url)
    with Client(config) as client:
        client.submit("clerk", "Book")
        redis.process.send(signal.SIGSTOP)
        assert client.submit("clerk", "Book").status == "queued"


def test_submits_do_not_each_wait_out_a_silent_broker(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = config_for(tmp_path, broker=f"redis://127.0.0.1:{silent.getsockname()[1]}")
        with Client(config) as client:
            submitted = at_once(*[lambda: client.submit("clerk", "Book").status] * 6)
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert submitted == ["queued"] * 6
