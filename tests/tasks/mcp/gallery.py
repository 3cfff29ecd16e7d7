"""A FastMCP server with a tool for each thing that the protocol can do."""

import asyncio
import json
from typing import Annotated

from fastmcp import Context, FastMCP
from fastmcp.server.dependencies import get_http_headers
from fastmcp.tools import ToolResult
from mcp import types
from pydantic import Field
from starlette.responses import Response

from tests.support.journal import Journal

gallery = FastMCP("gallery", list_page_size=5)
LONG_NAME = "very_" * 14 + "long"
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


@gallery.tool
async def era(ctx: Context) -> str:
    return ctx.request_context.protocol_version


@gallery.tool
async def header(name: str) -> str:
    return get_http_headers(include_all=True).get(name, "none")


@gallery.tool
async def region(name: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return get_http_headers(include_all=True)["mcp-param-region"]


@gallery.tool
async def show(content: list[dict], structured: dict | None = None) -> ToolResult:
    blocks = types.CallToolResult.model_validate({"content": content}).content
    return ToolResult(content=blocks, structured_content=structured)


@gallery.tool(output_schema=None)
async def flood(size: int) -> str:
    return "x" * size


@gallery.tool
async def pay(journal: str) -> str:
    Journal(journal).write("effect")
    try:
        await Journal(journal).pass_through("paying")
    except asyncio.CancelledError:
        Journal(journal).write("cancelled")
        raise
    return "paid"


@gallery.tool
async def count(to: int, journal: str, ctx: Context) -> str:
    await Journal(journal).pass_through("counting")
    for done in range(1, to + 1):
        await ctx.report_progress(done, to, f"row {done}")
        await asyncio.sleep(0)
    await Journal(journal).pass_through("counted")
    return "counted"


@gallery.tool
async def poll(ctx: Context) -> str | types.InputRequiredResult:
    rounds = int(ctx.request_state or 0) + 1
    return "3 rounds" if rounds == 3 else types.InputRequiredResult(request_state=str(rounds))


@gallery.tool
async def visit(url: str, ctx: Context) -> str | types.InputRequiredResult:
    if ctx.input_responses:
        return ctx.input_responses["page"].action
    page = types.ElicitRequest(params=types.ElicitRequestURLParams(message="Sign in", url=url))
    return types.InputRequiredResult(input_requests={"page": page})


@gallery.tool
async def card(ctx: Context) -> str:
    return f"card for {(await ctx.elicit('Name on the card?', str)).data}"


def add_namesake(name):
    gallery.tool(lambda: name, name=name)


for each in ("files.read", "files/read", "files_read", LONG_NAME):
    add_namesake(each)


class Door:
    """Answers the next tool calls with the statuses in `faults`, in place of the server."""

    def __init__(self, app):
        self.app, self.faults, self.token = app, [], None

    async def __call__(self, scope, receive, send):
        if self.token and dict(scope.get("headers", [])).get(b"authorization") != self.token:
            return await Response(status_code=401)(scope, receive, send)
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        parts = [await receive()]
        while parts[-1].get("more_body"):
            parts.append(await receive())
        message = json.loads(b"".join(part["body"] for part in parts))
        if self.faults and message.get("method") == "tools/call":
            return await Response(status_code=self.faults.pop(0))(scope, receive, send)

        async def replay():
            return parts.pop(0) if parts else await receive()

        return await self.app(scope, replay, send)
