"""Every way to name a server."""

import httpx2
import pytest
from fastmcp import Client
from fastmcp.client.group import ClientGroup
from fastmcp.client.transports import (
    ClientTransport,
    FastMCPTransport,
    PythonStdioTransport,
    SSETransport,
    StreamableHttpTransport,
)
from mcp.server.mcpserver import MCPServer

from holdover import Status
from tests.support.processes import free_port
from tests.support.project import call
from tests.tasks.mcp.conftest import RAW
from tests.tasks.mcp.gallery import gallery

TRANSPORTS = {"http": StreamableHttpTransport, "sse": SSETransport}
MODERN, OLDER = "2026-07-28", "2025-11-25"


def test_a_url_gets_its_headers(project, use, door):
    use(url=door.url, headers={"X-Team": "blue"})
    project.submit(call("header", name="x-team"))
    assert project.text() == "blue"


@pytest.mark.parametrize(("mode", "era"), [("auto", MODERN), ("modern", MODERN), ("legacy", OLDER)])
@pytest.mark.parametrize("in_memory", [False, True])
def test_mode_chooses_the_protocol(project, use, doors, in_memory, mode, era):
    use(gallery, mode=mode) if in_memory else use(url=doors["http"].url, mode=mode)
    project.submit(call("era"))
    assert project.text() == era


def test_a_prebuilt_client_keeps_its_auth_headers_and_mode(project, use, door):
    door.token = b"Bearer sesame"
    transport = TRANSPORTS[door.kind](door.url, headers={"X-Team": "blue"})
    use(Client(transport, auth="sesame", mode="legacy"))
    project.submit([call("header", name="x-team"), call("era")])
    assert project.text() == f"blue; {OLDER}"


def test_a_wrong_token_fails_the_job_at_once(project, use, door):
    door.token = b"Bearer sesame"
    use(url=door.url)
    project.submit(call("era"))
    assert "HTTP 401" in project.error()


@pytest.mark.parametrize(
    "make",
    [
        lambda url: url,
        lambda url: FastMCPTransport(gallery),
        lambda url: Client(gallery),
        lambda url: {"mcpServers": {"other": {"command": "false"}, "bank": {"url": url}}},
        lambda url: ClientGroup({"other": Client(RAW), "bank": Client(url)}),
    ],
    ids=["url", "transport", "client", "config", "group"],
)
def test_a_target_is_whatever_the_adapter_takes(project, use, doors, make):
    use(make(doors["http"].url))
    project.submit(call("era"))
    assert project.text() == MODERN


def test_a_target_can_be_a_server_of_the_sdk(project, use):
    server = MCPServer("sdk")
    server.add_tool(lambda: "hello", name="greet")
    use(server)
    project.submit(call("greet"))
    assert project.text() == "hello"


@pytest.mark.parametrize("setting", [None, "on"])
def test_a_target_can_be_a_script(project, use, setting):
    use(PythonStdioTransport(RAW, env={"SETTING": setting}) if setting else RAW)
    project.submit(call("setting", calls="effect.jsonl"))
    assert project.text() == f"{setting} in {project.folder.name}"


class OwnSession(ClientTransport):
    def connect_session(self, transport_options=None, **options):
        return FastMCPTransport(gallery).connect_session(**options)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (7, "leads to no server"),
        ({"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}}, "none is called 'bank'"),
        (OwnSession(), "session_class"),
    ],
)
def test_a_target_that_cannot_be_used_fails_the_job_with_the_cause(project, use, target, words):
    use(target)
    project.submit(call("era"))
    assert words in project.error()


@pytest.mark.parametrize("in_memory", [False, True])
def test_an_older_servers_question_parks(project, use, doors, in_memory):
    use(gallery, mode="legacy") if in_memory else use(url=doors["sse"].url)
    project.submit(call("card"))
    assert project.question().message == "Name on the card?"
    project.answer(value="Ann")
    assert project.text() == "card for Ann"


def pay(project):
    project.submit(call("pay", journal=str(project.folder)))


def test_a_transport_objects_refused_request_is_sent_again(project, use, door):
    use(TRANSPORTS[door.kind](door.url))
    door.faults = [429]
    pay(project)
    assert (project.text(), len(project.effects())) == ("paid", 1)


def test_a_transport_objects_server_error_is_put_to_a_person(project, use, door):
    use(TRANSPORTS[door.kind](door.url))
    door.faults = [502]
    pay(project)
    assert project.question().request_type == "reconcile"


class TriesTwice(httpx2.Auth):
    def auth_flow(self, request):
        if (yield request).status_code == 502:
            yield request


def test_a_refusal_says_nothing_of_a_try_that_an_auth_object_made_before(project, use, doors):
    use(StreamableHttpTransport(doors["http"].url, auth=TriesTwice()))
    doors["http"].faults = [502, 429]
    pay(project)
    assert project.question().request_type == "reconcile"


class LosesResults(httpx2.AsyncHTTPTransport):
    """Sends without a trace, and reports a failure to connect."""

    async def handle_async_request(self, request):
        request.extensions.pop("trace", None)
        response = await super().handle_async_request(request)
        if b"tools/call" in request.content:
            await response.aread()
            raise httpx2.ConnectError("lost")
        return response


def test_an_http_transport_that_cannot_be_traced_leaves_doubt(project, use, doors):
    def factory(**options):
        return httpx2.AsyncClient(transport=LosesResults(), **options)

    use(StreamableHttpTransport(doors["http"].url, httpx_client_factory=factory))
    pay(project)
    assert (project.question().request_type, len(project.effects())) == ("reconcile", 1)


class SendsCopies(httpx2.Auth):
    def auth_flow(self, request):
        yield httpx2.Request(
            request.method, request.url, headers=request.headers, content=request.content
        )


def test_a_request_that_an_auth_object_copied_is_known_to_have_left(project, use, doors):
    use(StreamableHttpTransport(doors["http"].url, auth=SendsCopies()))
    doors["http"].faults = [502]
    pay(project)
    assert project.question().request_type == "reconcile"


def test_an_sse_server_that_is_down_is_waited_for(project, use):
    use(url=f"http://127.0.0.1:{free_port()}/events", transport="sse")
    pay(project)
    assert project.attempt().status is Status.QUEUED
