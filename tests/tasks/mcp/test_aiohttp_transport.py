"""What the HTTP client tells of a request, against servers that misbehave below MCP."""

import asyncio
import contextlib
import socket
import ssl
import threading

import httpx2
import pytest

from holdover.tasks.mcp import delivery
from holdover.tasks.mcp.delivery import Delivery
from holdover.tasks.mcp.http import Endpoint, _client
from tests.support.certificates import make_certificate
from tests.tasks.mcp.loopback import Handler, serving


class Scripted(Handler):
    """Each request gets the next of the server's replies. An empty one hangs up."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.seen.append((self.path, self.read_json(), self.headers, self.connection))
        self.wfile.write(reply := self.server.replies.pop(0))
        self.close_connection = reply is not FINE

    def finish(self):
        super().finish()
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        self.server.hung_up.set()


FINE = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"


@pytest.fixture
def server(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with serving(Scripted) as server:
        server.seen, server.replies, server.hung_up = [], [FINE, FINE], threading.Event()
        yield server


def exchange(url, *deliveries, between=lambda: None, **settings):
    """The text of each response, or its error."""

    async def post(http, sending):
        with delivery.watching(sending):
            try:
                return (await http.post(url, json={})).text
            except httpx2.TransportError as error:
                return error
            finally:
                between()

    async def run():
        async with _client(Endpoint(url, {}, **settings)) as http:
            return [await post(http, each) for each in deliveries]

    return asyncio.run(run())


@pytest.mark.parametrize("reply", [b"", b"no HTTP at all\r\n\r\n"])
def test_a_request_that_breaks_a_kept_connection_has_left_once(server, reply):
    server.replies = [FINE, reply, FINE]
    _, error = exchange(f"{server.url}/?key=sesame", Delivery(), sending := Delivery())
    assert isinstance(error, httpx2.RemoteProtocolError)
    assert "sesame" not in str(error)
    assert (sending.left, sending.statuses) == (True, [0])
    first, second = (connection for *_, connection in server.seen)
    assert first is second


def test_a_connection_that_was_closed_while_the_loop_was_busy_is_not_used(server):
    def hang_up():
        server.seen[-1][-1].shutdown(socket.SHUT_RDWR)

    assert exchange(server.url, Delivery(), Delivery(), between=hang_up) == ["ok", "ok"]


def test_nothing_leaves_once_the_worker_may_not_send(server):
    error, text = exchange(server.url, barred := Delivery(lambda: False), Delivery())
    assert isinstance(error, httpx2.ConnectError)
    assert not barred.left
    assert (text, len(server.seen)) == ("ok", 1)


def test_what_came_before_a_break_is_read(server):
    server.replies = [b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n6\r\nresult\r\n"]

    async def read_late():
        async with (
            _client(Endpoint(server.url, {})) as http,
            http.stream("POST", server.url, json={}) as response,
        ):
            assert server.hung_up.wait(10)
            for _ in range(10):  # The loop meets the break.
                await asyncio.sleep(0)
            chunks = response.aiter_raw()
            assert await anext(chunks) == b"result"
            with pytest.raises(httpx2.RemoteProtocolError):
                await anext(chunks)

    asyncio.run(read_late())


def test_a_certificate_is_checked_before_anything_leaves(server, tmp_path):
    certificate, key = make_certificate(tmp_path, "127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    accept = server.get_request
    server.get_request = lambda: (tls.wrap_socket(accept()[0], server_side=True), ("", 0))
    url = server.url.replace("http", "https")
    (error,) = exchange(url, refused := Delivery())
    assert "CERTIFICATE_VERIFY_FAILED" in str(error)
    assert not refused.left
    trusting = ssl.create_default_context(cafile=certificate)
    assert exchange(url, Delivery(), Delivery(), verify=trusting) == ["ok", "ok"]
    assert server.seen[0][-1] is server.seen[1][-1]


def test_a_password_in_the_url_travels_as_a_header(server):
    assert exchange(server.url.replace("//", "//a:b@") + "/x%2Fy?z=%20", Delivery()) == ["ok"]
    ((path, _, headers, _),) = server.seen
    assert (path, headers["authorization"]) == ("/x%2Fy?z=%20", "Basic YTpi")


def test_the_proxy_of_the_environment_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    assert exchange(f"{server.url}/mcp", sending := Delivery()) == ["ok"]
    assert (server.seen[0][0], sending.statuses) == (f"{server.url}/mcp", [200])
