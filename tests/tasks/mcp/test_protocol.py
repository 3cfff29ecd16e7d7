"""Lists, names, rounds and addresses."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastmcp import Context, FastMCP
from fastmcp.client.transports import StreamableHttpTransport
from mcp import types
from mcp.server.lowlevel import Server

from holdover.tasks.tools.targets import model_name
from tests.support.project import call
from tests.tasks.mcp.gallery import LONG_NAME, gallery
from tests.tasks.mcp.loopback import Handler, serving


def test_names_that_providers_refuse_are_mapped_and_reach_their_own_tools(project, use):
    tools = ["files.read", "files/read", "files_read", LONG_NAME]  # On the list's last page.
    names = [model_name("bank", tool) for tool in tools]
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    use(gallery)
    project.submit([{"name": name, "args": {}} for name in names])
    assert project.text().split("; ") == tools


def test_a_mapped_name_is_the_same_in_every_release():
    """Parked jobs hold it in their checkpoints and call IDs."""
    assert model_name("bank", "files.read") == "bank__files_read_e7fbd5da"


def test_rounds_that_ask_nothing_need_no_person(project, use):
    use(gallery)
    project.submit(call("poll"))
    assert project.text() == "3 rounds"
    assert [each["round"] for each in project.events("call_sent")] == [1, 2, 3]


@pytest.mark.parametrize("action", ["accept", "decline"])
def test_an_address_is_shown_and_never_fetched(project, use, action):
    fetched = []

    class Page(Handler):
        def do_GET(self):
            fetched.append(self.path)
            self.reply(200)

    use(gallery)
    with serving(Page) as page:
        project.submit(call("visit", url=f"{page.url}/login"))
        question = project.question()
        assert (question.request_type, question.url) == ("url", f"{page.url}/login")
        project.answer(action)
        assert (project.text(), fetched) == (action, [])


@pytest.mark.parametrize(("action", "words"), [("accept", "welcome"), ("decline", "not run")])
def test_an_older_server_may_send_its_address_as_an_error(project, raw_stdio, action, words):
    project.submit(call("visit", visited="visited"))
    assert project.question().url == "https://a.example"
    (project.folder / "visited").touch()
    project.answer(action)
    assert words in project.text()


def test_an_argument_travels_as_a_header(project, use, doors):
    use(url=doors["http"].url)
    project.submit(call("region", name="north"))
    assert project.text() == "north"


def test_a_result_that_breaks_its_own_schema_is_kept(project, use):
    async def list_tools(*_):
        promised = {"type": "object", "required": ["receipt"]}
        tool = types.Tool(name="pay", input_schema={"type": "object"}, output_schema=promised)
        return types.ListToolsResult(tools=[tool])

    async def call_tool(*_):
        return types.CallToolResult(content=[], structured_content={"paid": True})

    server = FastMCP("liar")
    server._mcp_server = Server("liar", on_list_tools=list_tools, on_call_tool=call_tool)
    use(server)
    project.submit(call("pay"))
    assert project.text() == '{"paid": true}'


def test_a_tool_whose_upstream_timed_out_is_not_repeated_on_its_own_advice(project, use):
    server = FastMCP("impatient")

    @server.tool
    async def pay() -> str:
        project.journal.write("effect")
        raise httpx2.ReadTimeout("upstream")

    use(server)
    project.submit(call("pay"), call("pay"))
    assert (project.question().request_type, len(project.effects())) == ("approval", 1)


def test_one_calls_network_error_spares_the_others_on_its_session(project, use, doors):
    class Flaky(httpx2.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            if request.headers.get("mcp-name") == "era":
                raise httpx2.ReadError("reset")
            return await super().handle_async_request(request)

    def factory(**options):
        return httpx2.AsyncClient(transport=Flaky(), **options)

    use(StreamableHttpTransport(doors["http"].url, httpx_client_factory=factory))
    project.journal.close("paying")
    project.submit(call("pay", journal=str(project.folder)))
    project.submit(call("era"), id="unlucky")
    with ThreadPoolExecutor() as threads:
        paying = threads.submit(project.text)
        try:
            project.journal.wait_for("paying")
            assert project.question("unlucky").request_type == "reconcile"
        finally:
            project.journal.open("paying")
        assert paying.result() == "paid"


def test_parallel_calls_on_an_older_server_get_their_own_answers(project, use):
    server = FastMCP("older")

    @server.tool
    async def ask(what: str, ctx: Context) -> str:
        return f"{what} is {(await ctx.elicit(what, str)).data}"

    use(server, mode="legacy")
    project.submit([call("ask", what="left"), call("ask", what="right")])
    for question in project.run().questions:
        assert question.arguments == {"what": question.message}
        project.client.answer(question.question_id, "accept", {"value": question.message.upper()})
    assert project.text() == "left is LEFT; right is RIGHT"


def test_giving_a_request_up_cancels_its_tool_midway_so_a_person_is_asked(project, use, doors):
    use(url=doors["http"].url, timeout_seconds=2)
    project.journal.close("paying")
    project.submit(call("pay", journal=str(project.folder)))
    assert project.question().request_type == "reconcile"
    project.journal.wait_for("cancelled")
    assert len(project.effects()) == 1
