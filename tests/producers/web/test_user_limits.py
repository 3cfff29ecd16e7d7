"""Each user's share of a real server."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdover import Client, InvalidInput, LimitExceeded
from holdover.ledger.execution import attempts
from tests.producers.web.served import serving
from tests.support.processes import until

LIMITS = {"max_open_streams": 2, "max_batch_jobs": 5, "max_unfinished_jobs": 3}


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("limited")
    yield from serving(folder, database=postgres.new_database(), user_limits=LIMITS)


@pytest.fixture(autouse=True)
def without_a_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def jobs(user, count):
    return [{"operation_id": f"{user}-{n}", "agent": "clerk", "prompt": "Go"} for n in range(count)]


def test_a_full_backlog_refuses_only_what_would_add_to_it(site):
    client = Client(site.url, api_key=site.key("ann"))
    site.ledger.write(attempts.fail, site.ledger.start("failed", user="ann"), "no")
    client.submit_many(jobs("ann", 2))
    first = client.submit("clerk", "Go", operation_id="chat", thread="t")
    for request in [
        lambda: client.submit("clerk", "Go"),
        lambda: client.submit("clerk", "Go", thread="other", replace=True),
        lambda: client.submit_many(jobs("ann", 3)),
        lambda: client.retry("failed"),
    ]:
        with pytest.raises(LimitExceeded, match="more than 3 unfinished") as refusal:
            request()
        assert refusal.value.limit == "max_unfinished_jobs"
    assert len(client.list(status="queued")) == 3
    client.submit("clerk", "Instead", operation_id="instead", thread="t", replace=True)
    Client(site.url, api_key=site.key("bo")).submit("clerk", "Go")
    Client(site.url, api_key=site.key(role="service")).submit("clerk", "Go", user="ann")
    again = client.submit("clerk", "Go", operation_id="chat", thread="t")
    assert again.created_at == first.created_at
    assert client.submit("clerk", "Go", operation_id="ann-0").status == "queued"
    assert client.submit_many(jobs("ann", 2)).existing == 2
    client.cancel("ann-0")
    client.cancel("ann-1")
    assert client.retry("failed").status == "queued"


def test_racing_submits_do_not_pass_the_backlog_limit(site):
    def submit(job):
        return api.post("/api/operations", json=job)

    for user in ("cy", "di", "ed"):
        api = site.api(site.key(user))
        with ThreadPoolExecutor(8) as pool:
            responses = list(pool.map(submit, jobs(user, 8)))
        answers = sorted((each.status_code, each.headers.get("retry-after")) for each in responses)
        assert answers == [(202, None)] * 3 + [(429, "30")] * 5


@pytest.mark.parametrize(("count", "limit"), [(4, "max_unfinished_jobs"), (6, "max_batch_jobs")])
def test_a_batch_that_can_never_fit_is_too_large(site, count, limit):
    key = site.key("flo")
    response = site.api(key).post("/api/batches", json={"jobs": jobs("flo", count)})
    assert (response.status_code, response.headers.get("retry-after")) == (413, None)
    with pytest.raises(InvalidInput, match=limit):
        Client(site.url, api_key=key).submit_many(jobs("flo", count))
    assert Client(site.url, api_key=site.key(role="operator")).submit_many(jobs(limit, count)).new


def test_a_stream_counts_until_it_is_closed(site):
    def status_of_stream(user):
        path = f"/api/operations/{ids[user]}/events"
        # With a new key each time, as the share is the user's.
        return streams.enter_context(site.api(site.key(user)).stream("GET", path)).status_code

    ids = {user: site.parked(user=user)[0] for user in ("gus", "hal")}
    with contextlib.ExitStack() as streams:
        assert [status_of_stream("gus") for _ in range(3)] == [200, 200, 429]
        assert status_of_stream("hal") == 200
        streams.close()
        until(lambda: status_of_stream("gus") == 200, "the server to see the streams close")


def test_a_users_stuck_requests_hold_up_only_their_own(tmp_path):
    for site in serving(tmp_path, user_limits={"max_concurrent_requests": 1}):
        key = site.key("ann")
        with ThreadPoolExecutor() as pool:
            with socket.create_connection(("127.0.0.1", site.port), timeout=60) as stuck:
                stuck.sendall(
                    b"POST /api/operations HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n"
                    b"Expect: 100-continue\r\nAuthorization: Bearer %s\r\n\r\n" % key.encode()
                )
                assert stuck.recv(12) == b"HTTP/1.1 100"
                waiting = pool.submit(site.api(key).get, "/api/operations")
                assert site.api(site.key("bo")).get("/api/operations").status_code == 200
                assert waiting.result().json()["limit"] == "max_concurrent_requests"
            assert site.api(key).get("/api/operations").status_code == 200


def test_the_client_rides_out_the_rate_limit(tmp_path):
    for site in serving(tmp_path, user_limits={"max_requests_per_second": 1}):
        key, browser = site.key("ann"), site.browser("ann")
        api, client = site.api(key), Client(site.url, api_key=key)
        for asker, path in [(api, "/api/operations"), (browser, "/")]:
            responses = (asker.get(path) for _ in range(100))
            refused = next(each for each in responses if each.status_code != 200)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert [client.submit("clerk", "Go").status for _ in range(2)] == ["queued"] * 2
        assert site.api(site.key("bo")).get("/api/operations").status_code == 200
        service = site.api(site.key(role="service"))
        assert {service.get("/api/operations?user=ann").status_code for _ in range(10)} == {200}
