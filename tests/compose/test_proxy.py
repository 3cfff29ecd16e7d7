"""The service `proxy`, before stand-ins for the API's replicas that misbehave on request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from tests.compose.nginx import Nginx
from tests.support.processes import PATIENCE_SECONDS, until


class Replica(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.command)
        if self.path.startswith("/die"):
            return
        self.send_response(200)
        if self.path == "/headers":
            self.send_header("X-Accel-Buffering", "no")
        self.end_headers()
        self.wfile.write(json.dumps(dict(self.headers)).encode() + b"\n")
        if self.path == "/slow":
            self.server.may_end.wait(PATIENCE_SECONDS)

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


class Proxy:
    def __init__(self, services, network):
        self._network, self._replicas = network, []
        self.requests, self.may_end = [], threading.Event()
        self.address = network.join("proxy")
        self.nginx = Nginx(services["proxy"], self.address, network.resolver)
        self.client = httpx2.Client(base_url=f"http://{self.address}:8470", trust_env=False)

    def add_replica(self):
        server = ThreadingHTTPServer((self._network.join("api"), 8470), Replica)
        server.requests, server.may_end = self.requests, self.may_end
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self._replicas.append(server)

    def close(self):
        self.may_end.set()
        self.client.close()
        self.nginx.kill()
        for server in self._replicas:
            server.shutdown()
            server.server_close()


@pytest.fixture
def proxy(services, network):
    made = Proxy(services, network)
    yield made
    made.close()


@pytest.mark.parametrize(("method", "sent"), [("POST", 1), ("PATCH", 1), ("GET", 2)])
def test_a_write_that_a_replica_got_goes_to_no_other(proxy, method, sent):
    proxy.add_replica()
    proxy.add_replica()
    assert proxy.client.request(method, "/die", content=b"{}").status_code == 502
    assert proxy.requests == [method] * sent


def test_a_post_passes_over_a_replica_that_does_not_listen(proxy, network):
    network.join("api")
    proxy.add_replica()
    until(lambda: proxy.client.post("/").raise_for_status() and "502, 200" in proxy.nginx.output)


def test_a_response_is_passed_on_before_it_ends(proxy):
    proxy.add_replica()
    with proxy.client.stream("POST", "/slow") as response:
        assert "Host" in next(response.iter_lines())


def test_headers_reach_the_replica(proxy):
    proxy.add_replica()
    given = {"Host": "inbox.example:8470", "Authorization": "x" * 20_000, "tenant_id": "7"}
    given |= {"X-Forwarded-Proto": "https", "Upgrade": "websocket", "Connection": "upgrade"}
    response = proxy.client.get("/headers", headers=given | {"X-Forwarded-For": "192.0.2.1"})
    assert response.json().items() >= given.items()
    assert response.json()["X-Forwarded-For"].startswith("192.0.2.1, 127.")
    assert response.headers["X-Accel-Buffering"] == "no"


def test_no_log_has_the_secret_of_a_login_link(proxy):
    assert proxy.client.get("/login/link?token=secret").status_code == 502
    proxy.add_replica()
    assert proxy.client.get("/die?token=secret").status_code == 502
    until(lambda: "GET /die 502" in proxy.nginx.output, "the request's line")
    assert "secret" not in proxy.nginx.output
