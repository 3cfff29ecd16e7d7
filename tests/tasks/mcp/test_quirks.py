"""Servers whose messages are slightly off, or whose protocol is hard to find."""

import asyncio

import pytest

from holdover import Status
from holdover.tasks.mcp.servers import Servers
from holdover.workers.checkup import check_up
from tests.support.project import call
from tests.tasks.mcp.quirky import error

WRITE = call("write", note="noted")
FORM = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}


def listed(project):
    async def look():
        with servers.use("bank", None) as server:
            return [tool.name for tool in await server.tools()], server.left_out

    servers = Servers(project.config())
    try:
        return asyncio.run(look())
    finally:
        servers.close()


def page(*names, **more):
    return {"result": {"tools": [{"name": name} for name in names], **more}}


@pytest.mark.parametrize("modern", [False, True])
def test_odd_tools_are_mended_or_named(project, quirks, modern):
    tools = [
        {"name": "untyped", "inputSchema": {"anyOf": [{}]}, "outputSchema": {"type": "array"}},
        {"name": "nulls", "inputSchema": {"properties": [], "required": None}, "icons": 1},
        {"name": "worded", "description": 7, "annotations": {"readOnlyHint": "maybe"}},
        {"name": "scalar", "inputSchema": {"type": "string"}},
        {"name": "nulls", "description": "Another"},
        None,
    ]
    quirks(modern=modern, pages={"first": {"result": {"tools": tools}}})
    names, left_out = listed(project)
    assert names == ["untyped", "nulls", "worded"]
    assert left_out.keys() == {"scalar", "nulls (again)", "(unnamed)"}
    assert "scalar" in check_up(project.config()).findings[3].message


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({"first": error(-32601, "No tools here")}, []),
        ({"first": {"result": {"tools": None}}}, []),
        ({"first": page("a", nextCursor=""), "": page("b")}, ["a", "b"]),
        ({"first": page("a", nextCursor=""), "": page("a", nextCursor="")}, ["a"]),
        ({"first": page("a", nextCursor=""), "": error(-32602, "Bad cursor")}, ["a"]),
    ],
)
def test_where_a_list_ends(project, quirks, pages, names):
    quirks(pages=pages)
    assert listed(project) == (names, {})


RESULTS = [
    ({"result": {"structuredContent": {"a": 1}}}, '{"a": 1}'),
    ({"result": {"content": None, "isError": None, "_meta": None}}, ""),
    ({"result": {"content": "bare"}, "error": None}, "bare"),
    ({"result": {"content": [None, {"type": "text", "text": 7, "annotations": 1}]}}, "7"),
    ({"result": {"content": [{"type": "table", "rows": []}]}}, '{"type": "table", "rows": []}'),
    ({"result": {"content": [{"type": "resource", "resource": {"text": "inner"}}]}}, "inner"),
    ({"result": {"toolResult": 1}}, '{"toolResult": 1}'),
    ({"result": "plain", "jsonrpc": None}, "plain"),
    ({"error": "broke"}, "The server answered with error -32603: broke"),
]


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize("transport", ["quirks", "quirky_web"])
def test_odd_results_reach_the_model(project, quirks, request, transport, modern):
    request.getfixturevalue(transport)
    quirks(modern=modern)
    project.submit([call("say", reply=reply) for reply, _ in RESULTS])
    assert project.text().split("; ") == [text for _, text in RESULTS]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"version": "1999-01-01"}, "1999-01-01"),
        ({"pages": {"first": {"result": {"tools": "all"}}}}, "not a list"),
        ({"page_for": "initialize", "status": 200}, "text/html"),
        ({"page_for": "tools/call", "status": 400}, "HTTP 400: Down for the audit."),
    ],
)
def test_a_fault_that_will_last_fails_at_once(project, quirks, quirky_web, fault, words):
    quirks(**fault)
    project.submit(WRITE)
    assert words in project.attempt().error.message


def test_an_error_that_the_client_made_up_leaves_doubt(project, quirks, quirky_web):
    quirks(page_for="tools/call", status=200)
    project.submit(WRITE)
    assert project.question().request_type == "reconcile"


def test_a_program_that_exits_on_discovery_is_greeted_the_older_way(project, quirks):
    quirks(exits=True)
    project.submit(WRITE)
    assert project.attempt().result.text == "noted"


@pytest.mark.parametrize("was_modern", [True, False])
@pytest.mark.parametrize("list_seconds", [0, 600])
def test_a_server_may_change_its_protocol(
    project, quirks, quirky_web, monkeypatch, was_modern, list_seconds
):
    monkeypatch.setattr("holdover.tasks.mcp.server.LIST_AGAIN_AFTER_SECONDS", list_seconds)
    monkeypatch.setattr("holdover.tasks.agents.building._CHECK_AGAIN_AFTER_SECONDS", 0)
    for id, modern in (("before", was_modern), ("after", not was_modern)):
        quirks(modern=modern)
        project.submit(WRITE, id=id)
        assert project.text(id) == "noted"


@pytest.mark.parametrize(
    ("rejection", "is_certain"),
    [
        (error(-32602, "Invalid or expired requestState"), True),
        (error(-32602, "Invalid params"), False),
        (error(-32602, "Invalid request state: the refund is already paid"), False),
        (error(-32602, "Invalid tools/call result: expected string at requestState"), False),
        (error(-32603, "The token has expired"), False),
        ({"result": {"content": "bad request state", "isError": True}}, False),
    ],
)
def test_expired_state_keeps_the_answer_however_it_is_told(project, quirks, rejection, is_certain):
    quirks(modern=True, form=FORM, key="old")
    project.submit(WRITE)
    project.question()
    quirks(modern=True, form=FORM, key="new", rejection=rejection)
    project.answer()
    if not is_certain:
        assert "may have had its effect" in project.question().message
        project.answer()
    assert project.text() == "noted"


def test_a_tools_error_is_not_taken_for_a_rollback_when_discovery_fails(project, quirks):
    after_effect, busy = error(-32002, "Resource not found"), error(-32603, "Busy")
    quirks(modern=True, after_effect=after_effect, late_discovery=busy)
    project.submit(WRITE)
    assert project.attempt().status is Status.COMPLETED
    assert "Resource not found" in project.text()
