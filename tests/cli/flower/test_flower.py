import base64
import http.client
import re
import signal
import socket

import pytest

from tests.support.processes import until


def port_of(flower):
    def said():
        assert flower.popen.poll() is None, flower.output
        return re.search(r"Flower is at http://127\.0\.0\.1:(\d+)", flower.output)

    return int(until(said)[1])


def get(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@pytest.mark.parametrize("broker", ["embedded", "redis"])
def test_every_page_works_on_each_broker(request, folder, run, spawn, broker):
    line = f'broker = "{request.getfixturevalue("redis").url}"' if broker == "redis" else ""
    (folder / "holdover.toml").write_text(f'{line}\n[agents.clerk]\nmodel = "openai:unused"')
    run("submit", "clerk", "hi")
    flower = spawn("flower", "--port", 0)
    port = port_of(flower)
    pages = {path: get(port, path) for path in ("/", "/tasks", "/broker")}
    assert {status for status, _ in pages.values()} == {200}
    assert {"args", "state", "result"} <= set(
        re.findall(r'data-column="(\w+)"', pages["/tasks"][1])
    )
    assert re.search(r"holdover\.run</td>\s*<td[^>]*>1<", pages["/broker"][1])
    assert get(port, "/worker/dead@host")[0] == 302
    status, text = get(port, "/metrics")
    assert (status, "--monitoring-port" in text) == (404, True)
    for path in ("tasks", "workers", "queues/length", "task/types", "task/info/any"):
        status, text = get(port, f"/api/{path}")
        assert (status, re.findall(r"FLOWER_\w+", text)) == (401, ["FLOWER_BASIC_AUTH"])
    flower.send(signal.SIGINT)
    assert flower.wait() == 0
    assert "Traceback" not in flower.output


def test_flowers_own_options_reach_it(fake_worker, spawn):
    port = port_of(spawn("flower", "--port", 0, "--", "--basic-auth=ann:secret"))
    login = base64.b64encode(b"ann:secret").decode()
    assert get(port, "/broker")[0] == 401
    assert get(port, "/broker", Authorization=f"Basic {login}")[0] == 200


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "is in use"),
        (["--address", "0.0.0.0"], "Give it a login"),
        (["--", "--address="], "Give it a login"),
        (["--", "--basic-auth="], "USER:PASSWORD"),
        (["--", "--basic-auth=ann:sécret"], "only ASCII"),
        (["--", "--basic-aut=ann:secret"], "Did you mean 'basic-auth'?"),
        (["--", "--max-tasks=many"], "cannot use its options"),
    ],
)
def test_it_refuses_with_one_message(fake_worker, spawn, words, cause):
    # On a busy port, a Flower that was wrongly let through still serves nobody.
    with socket.create_server(("127.0.0.1", 0)) as busy:
        flower = spawn("flower", "--port", busy.getsockname()[1], *words)
        assert flower.wait() == 1
    (message,) = flower.output.splitlines()
    assert cause in message
