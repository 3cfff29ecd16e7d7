"""The HTTP API, mostly through the client that users have."""

import asyncio
import itertools
import json
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from holdover import AsyncClient, Client, Conflict, Forbidden, InvalidInput, NotFound, Unavailable
from holdover.ledger.execution import attempts
from holdover.producers.client import http_backend
from holdover.producers.web.bodies import LARGEST_BODY_BYTES
from tests.ledger.driver import DONE, ask
from tests.producers.web.served import served, serving  # noqa: F401
from tests.support.exploring import SCALE, SEED
from tests.support.processes import free_port

SEATS = {"type": "object", "properties": {"seats": {"type": "integer", "maximum": 8}}}


@pytest.fixture
def client(served, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Client(served.url, api_key=served.key("ann")) as client:
        yield client


@pytest.mark.parametrize("id", ["report:2026/09?x#y", "..", "%2F é", "a/history"])
def test_a_job_goes_through_it_under_any_id(served, client, id):
    odd = "NUL \x00 and half \ud83d"
    assert client.submit("clerk", odd, operation_id=id).user == "ann"
    claim = served.ledger.claim(id)
    assert claim.input["messages"][0]["content"] == odd
    served.ledger.park(claim.lease, ask(schema=SEATS, message=odd))
    (question,) = client.wait(id).questions
    assert question == client.question(question.question_id)
    assert question.message == odd
    with pytest.raises(InvalidInput) as refusal:
        client.answer(question.question_id, "accept", {"seats": 99})
    assert list(refusal.value.fields) == ["seats"]
    client.answer(question.question_id, "accept", {"seats": 2})
    served.ledger.write(attempts.complete, served.ledger.claim(id).lease, DONE)
    assert client.wait(id).result == DONE
    assert [event.kind for event in client.history(id)] == served.ledger.kinds(id)


def test_times_go_through_it(client):
    start, hour = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1), timedelta(hours=1)
    one = client.submit("clerk", "Hi", at=start, deadline=hour)
    client.submit_many([{"operation_id": "timed", "agent": "clerk", "prompt": "Hi"}], at=start)
    assert (one.start_at, one.deadline) == (start, start + hour)
    assert client.status("timed").start_at == start


def test_refusals_are_the_same_exceptions(served, client):
    id, _ = served.parked()
    for kind, request in [
        (NotFound, lambda: client.submit("clerc", "Go")),
        (Conflict, lambda: client.submit("clerk", "Other", operation_id=id)),
        (Conflict, lambda: client.retry(id)),
        (InvalidInput, lambda: client.submit("clerk")),
        (InvalidInput, lambda: client.submit("clerk", "x" * LARGEST_BODY_BYTES)),
        (Forbidden, client.workers),
        (Forbidden, Client(served.url, api_key="hk_wrong").list),
        (Unavailable, Client(f"http://127.0.0.1:{free_port()}", api_key="hk_any").list),
    ]:
        with pytest.raises(kind) as refusal:
            request()
        assert str(served.project.folder) not in str(refusal.value)
    assert client.cancel(id).status == "cancelled"


def test_lists_come_in_pages(served, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(http_backend, "_PAGE", 2)
    client, began = Client(served.url, api_key=served.key("cy")), datetime.now(UTC)
    jobs = [{"operation_id": f"cy-{n}", "agent": "clerk", "prompt": "Go"} for n in range(5)]
    assert client.submit_many(jobs).new == 5
    with pytest.raises(Conflict) as refusal:
        client.submit_many([jobs[0], jobs[1] | {"prompt": "Stop"}])
    assert refusal.value.index == 1
    served.ledger.park(served.ledger.claim("cy-0").lease, *map(ask, "abc"))
    listed = client.list(status="queued", changed_since=began)
    assert [each.operation_id for each in listed] == ["cy-4", "cy-3", "cy-2", "cy-1"]
    assert [each.message for each in client.questions()] == [f"About {key}?" for key in "abc"]


def test_the_async_client_takes_an_address_too(served, client):
    async def main():
        async with AsyncClient(served.url, api_key=served.key("ann")) as remote:
            submitted = await remote.submit("clerk", "Go")
            return await remote.cancel(submitted.operation_id)

    assert asyncio.run(main()).status == "cancelled"


@pytest.mark.parametrize("framing", ["Content-Length: 999999999", "Transfer-Encoding: chunked"])
def test_a_body_past_the_limit_is_refused_before_its_end(served, framing):
    head = (
        "POST /api/operations HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
        f"Authorization: Bearer {served.key('ann')}\r\n{framing}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", served.port), timeout=60) as connection:
        connection.sendall(head.encode())
        if "chunked" in framing:
            connection.sendall(b"fffffff\r\n" + b" " * (LARGEST_BODY_BYTES + 1))
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_headers_past_the_limit_are_refused_before_their_end(served):
    with socket.create_connection(("127.0.0.1", served.port), timeout=10) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX-Long: ".ljust(2**16 + 1, b"x"))
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_json_that_is_nested_without_end_is_refused(served):
    headers = {"content-type": "application/json"}
    response = served.api(served.key("ann")).post(
        "/api/operations", content="[" * 10**5, headers=headers
    )
    assert (response.status_code, response.headers["content-type"]) == (
        400,
        "application/problem+json",
    )


def events_in(response):
    for line in response.iter_lines():
        if line.startswith("data: "):
            yield json.loads(line.removeprefix("data: "))["number"]


def test_a_server_that_is_killed_mid_stream_loses_no_event(tmp_path):
    for site in serving(tmp_path):
        id, (question,) = site.parked()
        api, path = site.api(site.key("ann")), f"/api/operations/{id}/events"
        with api.stream("GET", path) as stream:
            numbers = events_in(stream)
            seen = list(itertools.islice(numbers, 4))
            site.ledger.answer(question)
            seen.append(next(numbers))
            site.process.kill()
        lease = site.ledger.claim(id).lease
        site.start()
        with api.stream("GET", path, headers={"last-event-id": str(seen[-1])}) as stream:
            site.ledger.write(attempts.complete, lease, DONE)
            seen += events_in(stream)
        assert seen == [event.number for event in site.ledger.history(id)]
        assert api.get(path, headers={"last-event-id": str(seen[-1])}).status_code == 204
        assert api.get(path, headers={"last-event-id": "999"}).status_code == 422


def test_a_stream_ends_when_its_key_is_revoked(served):
    id, _ = served.parked()
    key = json.loads(served.project.command("keys", "create", "--user", "ann", "--json").stdout)
    with served.api(key["key"]).stream("GET", f"/api/operations/{id}/events") as stream:
        assert served.project.command("keys", "revoke", key["key_id"]).returncode == 0
        assert list(events_in(stream)) == [1, 2, 3, 4]
    listed = served.project.command("keys", "list").stdout
    assert (key["key_id"] in listed, key["key"] in listed) == (True, False)


@pytest.mark.seeded
def test_schemathesis_finds_no_server_error(tmp_path, database_url):
    for site in serving(tmp_path, database=database_url):
        id, (question,) = site.parked(ask(schema=SEATS))
        site.ledger.write(attempts.fail, site.ledger.start("failed"), "no")
        # Half of the values are real ones, or every request would end at "not found".
        (tmp_path / "schemathesis.toml").write_text(
            f"""
            [dictionaries]
            operations = {{ values = ["{id}", "failed"] }}
            questions = {{ values = ["{question.question_id}"] }}
            agents = {{ values = ["clerk"] }}
            [parameters]
            operation_id = {{ dictionary = "operations", probability = 0.5 }}
            question_id = {{ dictionary = "questions", probability = 0.5 }}
            "body.agent" = {{ dictionary = "agents", probability = 0.8 }}
            """
        )
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}/api/openapi.json"]
        options = [
            f"--seed={SEED}",
            f"--max-examples={12 * SCALE}",
            "--phases=coverage,fuzzing",
            "--exclude-path-regex=/(events|stream)$",  # These need not end.
        ]
        checks = "--checks=not_a_server_error,content_type_conformance,response_schema_conformance"
        key = f"--header=Authorization: Bearer {site.key(role='operator')}"
        ran = subprocess.run(
            [*command, *options, checks, key], cwd=tmp_path, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        assert "generated" in ran.stdout
