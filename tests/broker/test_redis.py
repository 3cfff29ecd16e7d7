"""Redis over TLS, and behind Sentinel."""

import contextlib
import json

import pytest

from holdover.broker.publisher import Publisher
from holdover.broker.settings import celery_app
from holdover.workers.checkup import check_up
from tests.support.certificates import make_certificate
from tests.support.infrastructure import PASSWORD, TlsRedis
from tests.support.processes import until
from tests.support.project import asked, call, completed


@pytest.fixture
def start_redis(tmp_path):
    certificate = make_certificate(tmp_path, "127.0.0.1")
    with contextlib.ExitStack() as stack:

        def start(*lines, **options):
            server = TlsRedis(tmp_path, certificate, *lines, **options)
            stack.callback(server.kill)
            return server

        yield start


def test_the_certificate_and_its_name_are_checked_unless_the_config_says_not(project, start_redis):
    port = start_redis().port

    def fault(host, **tls):
        project.settings["broker"] = f"rediss://:{PASSWORD}@{host}:{port}/0"
        project.settings["celery"] = {"broker_use_ssl": tls} if tls else {}
        with contextlib.closing(Publisher(project.config())) as publisher:
            return None if publisher.length("run") == 0 else publisher.fault

    ca = {"ssl_ca_certs": "certificate.pem"}
    assert fault("127.0.0.1", **ca, ssl_cert_reqs="required") is None
    assert "CERTIFICATE_VERIFY_FAILED" in fault("127.0.0.1")
    assert "`ca_certs`" in str(check_up(project.config()).findings)
    assert "mismatch" in fault("localhost", **ca)
    assert fault("localhost", **ca, ssl_check_hostname=False) is None
    assert fault("localhost", ssl_cert_reqs="none") is None


def test_workers_and_producers_follow_a_failover(project, start_redis, dead_port):
    master = start_redis()
    replica = start_redis(f"replicaof 127.0.0.1 {master.port}")
    until(lambda: replica.client.info()["master_link_status"] == "up", "the replica")
    sentinel = start_redis(
        f"sentinel monitor main 127.0.0.1 {master.port} 1",
        f"sentinel auth-pass main {PASSWORD}",
        "sentinel down-after-milliseconds main 1500",
        password="watchful-horse",
        sentinel=True,
    )
    project.settings["broker"] = ";".join(
        f"sentinel://:{PASSWORD}@127.0.0.1:{port}/0" for port in (dead_port, sentinel.port)
    )
    project.settings["celery"] = {
        "worker_concurrency": 3,
        "broker_use_ssl": {"ssl_ca_certs": "certificate.pem"},
        "broker_transport_options": {
            "master_name": "main",
            "sentinel_kwargs": {"password": "watchful-horse"},
            "global_keyprefix": "ours:",
        },
    }
    worker = project.spawn("only", "holdover", "worker")
    project.submit(call("loan", to="answered"))
    asked(project.wait())
    project.journal.close("after-effect")
    project.submit(call("transfer", to="running"), id="running")
    project.journal.wait_for("effect")
    # Redis keeps no copy of a running attempt's message, for a visibility timeout to bring back.
    keys = [key.decode() for key in master.client.scan_iter()]
    assert {key.partition(".")[0] for key in keys} == {"ours:_kombu"}

    with celery_app(project.config()) as app:
        inspect = app.control.inspect(limit=1, timeout=30)
        shown_in_flower = json.dumps([inspect.stats(), inspect.conf()])
    assert '"max-concurrency": 3' in shown_in_flower
    assert "master_name" in shown_in_flower
    assert "horse" not in shown_in_flower

    master.kill()
    project.answer(start="2027-03-01")
    assert project.submit(call("transfer", to="new"), id="new").status == "queued"
    project.journal.open("after-effect")
    for each in ("job", "running", "new"):
        completed(project.wait(each))
    assert sorted(project.effects("to")) == [("answered",), ("new",), ("running",)]
    assert replica.client.info()["role"] == "master"
    assert "horse" not in worker.output

    # With no sweeper left, only the producer that knew the old master can publish this.
    worker.kill()
    until(lambda: project.submit(id=None) and replica.client.llen("ours:holdover.run"))
