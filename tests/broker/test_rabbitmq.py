"""RabbitMQ as the broker."""

import contextlib
import json
import re
import signal
import uuid
from urllib.request import urlopen

import pytest
from amqp import PreconditionFailed

from holdover.broker.publisher import Publisher
from holdover.broker.settings import celery_app
from holdover.ledger import queues
from holdover.ledger.sql.transaction import Message
from tests.support.infrastructure import PASSWORD, RabbitMQ
from tests.support.processes import free_port, until
from tests.support.project import asked, call, completed


@pytest.fixture(scope="session")
def shared_rabbitmq(tmp_path_factory):
    server = RabbitMQ(tmp_path_factory.mktemp("rabbitmq"))
    try:
        server.start()
        yield server
    finally:
        server.remove()


@pytest.fixture
def rabbitmq(shared_rabbitmq, project):
    project.settings.update(broker=shared_rabbitmq.url, namespace=uuid.uuid4().hex)
    return shared_rabbitmq


def publisher_of(project, **settings):
    project.settings.update(settings)
    return contextlib.closing(Publisher(project.config()))


def outlast_the_consumer_timeout(project):
    """Hold a message until RabbitMQ loses patience."""
    with celery_app(project.config()).connection_for_read() as connection:
        channel = connection.default_channel
        queue = channel.queue_declare(exclusive=True).queue
        connection.Producer().publish("held", routing_key=queue)
        channel.basic_consume(queue, callback=lambda message: None)
        connection.drain_events(timeout=30)
        with pytest.raises(PreconditionFailed, match="timed out"):
            connection.drain_events(timeout=30)


def test_a_publisher_declares_its_queues_and_checks_whom_it_talks_to(rabbitmq, project, dead_port):
    with publisher_of(project) as publisher:
        for queue in ("run", queues.of_agent("会計" * 40, "resume")):
            assert (publisher.length(queue), publisher.length(queue)) == (0, 0)
            publisher.publish([Message("a", queue), Message("b", queue)])
            until(lambda queue=queue: publisher.length(queue) == 2)

    def outcome(broker, **tls):
        with publisher_of(project, broker=broker, celery={"broker_use_ssl": tls}) as publisher:
            return publisher.length("run") or publisher.fault

    by_name, ca = rabbitmq.tls_url, rabbitmq.certificate
    by_number = by_name.replace("localhost", "127.0.0.1")
    assert outcome(by_name, ca_certs=ca) == 2
    assert "CERTIFICATE_VERIFY_FAILED" in outcome(by_name)
    assert "mismatch" in outcome(by_number, ca_certs=ca)
    assert outcome(by_number, ca_certs=ca, server_hostname="localhost") == 2
    assert outcome(by_number, ca_certs=ca, check_hostname=False) == 2
    assert outcome(by_number, cert_reqs="none") == 2
    assert outcome(f"amqps://127.0.0.1:{dead_port};{by_name}", ca_certs=ca) == 2
    refused = outcome(by_name.replace(PASSWORD, "wrong-horse"), ca_certs=ca)
    assert "ACCESS_REFUSED" in refused
    assert "horse" not in refused


def test_workers_take_what_they_have_room_for_and_flower_shows_it(rabbitmq, project):
    project.settings["agents"]["heavy"] = project.agent
    project.settings["broker"] = rabbitmq.tls_url
    project.settings["celery"] = {"broker_use_ssl": {"ca_certs": rabbitmq.certificate}}
    journal, port = project.journal, free_port()
    project.submit(call("loan", to="answered"))  # Before any queue exists.
    words = ["holdover", "worker", "--name", "namesake", "--concurrency", 2]
    light = project.spawn("light", *words, "--agents", "teller")
    flower = project.spawn(
        "flower", "holdover", "flower", "--port", port, FLOWER_UNAUTHENTICATED_API="true"
    )
    asked(project.wait())
    flower.wait_for_port(port)

    def page(path):
        with urlopen(f"http://127.0.0.1:{port}/{path}") as response:
            return response.read().decode()

    def waiting():
        listed = json.loads(page("api/queues/length"))["active_queues"]
        return {each["name"].partition(".")[2]: n for each in listed if (n := each["messages"])}

    # A full worker leaves every queue's messages to others, and its attempts take their time.
    project.client.submit("heavy", project.plan(), operation_id="heavy")
    until(lambda: waiting() == {"for:heavy.run": 1}, "the job to be passed on")
    journal.close("reading")
    for number in range(2):
        project.submit(call("balance", account="a"), id=f"slow-{number}")
    journal.wait_for("reading", 2)
    backlog = [f"new-{number}" for number in range(6)]
    for each in backlog:
        project.submit(id=each)
    project.answer(start="2027-03-01")
    outlast_the_consumer_timeout(project)
    assert waiting() == {"run": 6, "resume": 1, "for:heavy.run": 1}
    assert re.search(r"\.run</td>\s*<td[^>]*>6<", page("broker"))

    journal.open("reading")
    for each in ["job", "slow-0", "slow-1", *backlog]:
        completed(project.wait(each))

    def claimed_at(id):
        return max(event.at for event in project.client.history(id) if event.kind == "claimed")

    assert claimed_at("job") <= min(map(claimed_at, backlog))
    assert len(journal.read("reading")) == 2
    assert "Connection to broker lost" not in light.output

    def results():
        return [task["result"] for task in json.loads(page("api/tasks")).values()]

    until(lambda: results().count("completed") == 9, "Flower to show the attempts")
    (node,) = until(lambda: json.loads(page("api/workers?refresh=1")), "the worker's replies")
    assert PASSWORD not in page(f"worker/{node}") + page("api/workers") + page("broker")

    # Another worker starts under the same name, and takes over when the first is killed.
    journal.close("turn-1")
    project.submit(call("transfer", to="once"), id="orphan")
    until(lambda: ("once",) in project.effects("to") and len(journal.read("turn-1")) == 4)
    journal.close("turn-0")
    project.spawn("both", *words)
    until(lambda: project.client.status("heavy").attempts, "the namesake to take a job")
    light.kill()
    journal.open("turn-0")
    journal.open("turn-1")
    completed(project.wait("heavy"))
    completed(project.wait("orphan"))
    assert project.effects("to") == [("answered",), ("once",)]
    assert "Traceback" not in flower.output


def test_a_broker_that_blocks_publishers_or_dies_only_delays_jobs(rabbitmq, project):
    worker = project.worker("only")
    project.submit(call("loan", to="answered"))
    asked(project.wait())

    rabbitmq.control("set_vm_memory_high_watermark", "absolute", "1")
    with publisher_of(project) as publisher:
        until(lambda: publisher.publish([Message("x", "run")]) or publisher.length("run") is None)
    assert project.submit(call("transfer", to="blocked"), id="blocked").status == "queued"

    rabbitmq.kill()
    project.answer(start="2027-03-01")
    assert project.submit(call("transfer", to="down"), id="down").status == "queued"
    rabbitmq.start()
    for each in ("job", "blocked", "down"):
        completed(project.wait(each))
    assert sorted(project.effects("to")) == [("answered",), ("blocked",), ("down",)]
    worker.send(signal.SIGTERM)
    assert worker.wait() == 0
    assert PASSWORD not in worker.output
    assert "Traceback" not in worker.output
    assert "Deprecation" not in worker.output

    with publisher_of(project) as publisher:
        publisher.publish([Message("a", "idle.run")])
        until(lambda: publisher.length("idle.run") == 1)
        rabbitmq.control("close_all_connections", "as a proxy does with idle ones")
        publisher.publish([Message("b", "idle.run")])
        until(lambda: publisher.length("idle.run") == 2, "the message", seconds=10)
