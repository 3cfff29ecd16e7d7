"""What the model and the graph get of each kind of result."""

import gzip
import json
import tracemalloc

import pytest

from holdover.tasks.calls import sizes
from holdover.tasks.calls.content import to_artifact, to_content, to_text
from holdover.tasks.mcp import wire
from tests.support.project import call
from tests.tasks.mcp import raw
from tests.tasks.mcp.gallery import PIXEL, gallery
from tests.tasks.mcp.loopback import Handler, serving

MIB = 2**20
IMAGE = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "AAAA" * 100, "mimeType": "audio/wav"}


class RawOverHttp(Handler):
    """The path says how to wrap a response."""

    def do_POST(self):
        if "id" not in (request := self.read_json()):
            return self.reply(202)
        body = raw.respond(request).encode()
        if self.path == "/events":
            return self.reply(
                200, b"event: message\r\ndata: %s\r\n\r\n" % body, "text/event-stream"
            )
        if self.path == "/gzip":
            return self.reply(200, gzip.compress(body, 1), headers={"content-encoding": "gzip"})
        return self.reply(200, body)


@pytest.fixture(params=["stdio", "json", "events", "gzip"])
def raw_server(request, project, use, monkeypatch):
    if request.param == "stdio":
        yield request.getfixturevalue("raw_stdio")
        return
    monkeypatch.setenv("CALLS", str(project.folder / "effect.jsonl"))
    with serving(RawOverHttp) as server:
        use(url=f"{server.url}/{request.param}")
        yield


def test_half_a_character_does_not_cost_the_result(project, raw_server):
    codes = [0x61, 0, 0xD83D, 0x20, 0x1F600, *map(ord, r"\ud800")]
    project.submit(call("text", codes=codes))
    assert project.text() == "a\x00\ufffd \U0001f600\\ud800"


def test_nul_survives_the_ledger(project, raw_stdio, either_stack):
    project.server["tools"] = {"setting": {"approval": True}}
    project.submit(call("text", codes=[0x61, 0, 0x62]), call("setting"))
    project.question()
    project.answer()
    assert project.text().startswith("a\x00b; ")


def test_half_a_character_in_an_argument_is_refused_before_it_is_sent(project, raw_stdio):
    project.submit(call("setting", note="\ud83d"))
    assert "was not run" in project.text()
    assert project.effects() == []


def test_a_result_over_the_limit_has_happened_and_the_session_goes_on(project, raw_server):
    project.submit(call("flood", size=32 * MIB), call("text", codes=[0x61]))
    told, after = project.text().split("; ")
    assert "too large" in told
    assert (after, len(project.effects())) == ("a", 2)
    returned = project.events("call_returned")[0]
    assert (returned["outcome"], returned["is_error"]) == ("result", False)


@pytest.mark.parametrize("form", ["http", "sse", "memory"])
def test_the_limit_holds_for_fastmcp_and_lets_smaller_results_pass(
    project, use, doors, monkeypatch, form
):
    monkeypatch.setattr(sizes, "MOST_RESULT_BYTES", 2 * MIB)
    use(gallery) if form == "memory" else use(url=doors[form].url)
    project.submit(call("flood", size=3 * MIB), call("flood", size=MIB + 1))
    told, kept = project.text().split("; ")
    assert ("too large" in told, len(kept)) == (True, MIB + 1)


def test_an_error_over_the_limit_stays_an_error(project, raw_stdio, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_RESULT_BYTES", MIB)
    flood = call("flood", size=2 * MIB, more={"isError": True})
    project.submit(flood, flood)
    assert project.question().request_type == "approval"


def test_a_question_over_the_limit_is_not_taken_for_a_result(project, raw_stdio, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_RESULT_BYTES", MIB)
    project.submit(call("flood", size=2 * MIB, more={"resultType": "input_required"}))
    assert project.question().request_type == "reconcile"


@pytest.mark.anyio
async def test_memory_does_not_grow_with_a_result():
    async def chunks():
        yield b'{"jsonrpc":"2.0","id":7,"result":{"structuredContent":{"id":8,"text":"'
        for _ in range(512):
            yield b"x" * MIB
        yield b'","id":9}}}\n'

    tracemalloc.start()
    try:
        (line,) = [each async for each in wire.lines(chunks())]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert json.loads(line)["id"] == 7
    assert peak < 48 * MIB


@pytest.mark.anyio
async def test_events_may_arrive_a_byte_at_a_time():
    async def chunks():
        for byte in 'id: 1\r\ndata: "é"\r\n\r\ndata: 2\r\rdata: cut off'.encode():
            yield bytes([byte])

    events = [each.decode() async for each in wire.events(chunks())]
    assert events == ['id: 1\ndata: "é"\n\n', "data: 2\n\n"]


def test_audio_resources_and_structure_reach_the_model_as_text(project, use):
    pdf = {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": "AAAA"}
    content = [
        AUDIO,
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "notes"}},
        {"type": "resource", "resource": pdf},
        {"type": "resource_link", "uri": "file:///b.csv", "name": "B", "mimeType": "text/csv"},
    ]
    use(gallery)
    project.submit(call("show", content=content, structured={"rows": 2}))
    assert project.text().splitlines() == [
        "[The tool returned 300 bytes of audio/wav.]",
        "notes",
        "[The tool returned 3 bytes of application/pdf from file:///a.pdf.]",
        "[A link to file:///b.csv (text/csv): B]",
        '{"rows": 2}',
    ]


def test_the_graph_gets_what_the_model_cannot():
    result = {"content": [AUDIO, IMAGE], "structuredContent": {"rows": 2}}
    assert to_artifact(result) == {"structured_content": {"rows": 2}, "media": [AUDIO]}


@pytest.mark.parametrize("change", [{"mimeType": "image/tiff"}, {"data": "A" * 6 * MIB}])
def test_an_image_that_a_provider_would_refuse_is_described(change):
    assert to_content({"content": [IMAGE | change]}).startswith("[The tool returned")


def test_a_local_results_lone_surrogate_is_replaced():
    assert to_text({"content": [{"type": "text", "text": "a\ud83d"}]}) == "a\ufffd"
