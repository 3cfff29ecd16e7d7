"""What callers get while the database is there, and does not serve them."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from holdover import Client
from tests.producers.web.served import serving
from tests.support.tcp_proxy import TcpProxy
from tests.workers.test_database_stalls import alter, through


@pytest.mark.parametrize(
    ("trouble", "words"),
    [("read-only", "takes no writes"), ("locked", "holds a lock"), ("silent", "has not answered")],
)
def test_every_door_says_to_try_again(tmp_path, postgres, monkeypatch, trouble, words):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    url = postgres.new_database()
    with contextlib.closing(TcpProxy(postgres.port)) as proxy, psycopg.connect(url) as other:
        for site in serving(tmp_path, database=through(proxy, postgres, url)):
            id, second, third = (site.parked()[0] for _ in range(3))
            key, browser = site.key("ann"), site.browser("ann")
            csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/").text)[1]
            if trouble == "read-only":
                other.close()
                alter(postgres, url, "default_transaction_read_only = on")
            elif trouble == "locked":
                other.execute("SELECT 1 FROM holdover_operations FOR UPDATE")
            else:
                proxy.silence_at(b"clock_timestamp")
            with ThreadPoolExecutor(5) as pool:
                api = pool.submit(site.api(key).post, f"/api/operations/{id}/cancel")
                page = pool.submit(
                    browser.post, f"/operation/cancel?id={second}", data={"csrf": csrf}
                )
                command = pool.submit(site.project.command, "cancel", third)
                if trouble == "silent":
                    clients = [site.project.client, Client(site.url, api_key=key)]
                    for wait in [pool.submit(each.wait, id, timeout=5) for each in clients]:
                        assert isinstance(wait.exception(timeout=60), TimeoutError)
            for response in (api.result(), page.result()):
                assert (response.status_code, response.headers["retry-after"]) == (503, "2")
                assert str(proxy.port) not in response.text
            (message,) = command.result().stderr.splitlines()
            assert (command.result().returncode, words in message) == (1, True)
            assert "Traceback" not in site.process.output
