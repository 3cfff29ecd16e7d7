"""An MCP server with no defence against repeats: python -m tests.support.bank [PORT]

Without a port it speaks stdio. Each request names the journal to write to, so tests share a server.
"""

import json
import os
import sys
import uuid

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.dependencies import get_http_headers
from mcp import types
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response

from tests.support.journal import Journal

bank = FastMCP("bank")

LOAN = {
    "type": "object",
    "properties": {
        "start": {"type": "string", "format": "date"},
        "months": {"type": "integer", "minimum": 1, "maximum": 60},
    },
    "required": ["start"],
}
NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def journal():
    return Journal(get_http_headers().get("x-journal") or os.environ["JOURNAL"])


async def effect(ctx, **details):
    await journal().pass_through("before-effect")
    call_id = (ctx.request_context.meta or {}).get("holdover/call-id")
    journal().write("effect", call_id=call_id, **details)
    await journal().pass_through("after-effect")


def question(message, schema, **state):
    """Like many servers, it makes up a new key each time."""
    request = types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=message, requested_schema=schema)
    )
    return types.InputRequiredResult(
        input_requests={uuid.uuid4().hex: request}, request_state=json.dumps(state)
    )


def only_answer(ctx):
    (answer,) = ctx.input_responses.values()
    return answer


@bank.tool(annotations={"readOnlyHint": True})
async def balance(account: str) -> str:
    await journal().pass_through("reading")
    return f"{account} holds 100"


@bank.tool
async def transfer(to: str, ctx: Context, amount: int = 10) -> str:
    await effect(ctx, to=to, amount=amount)
    return f"sent {amount} to {to}"


@bank.tool(annotations={"idempotentHint": True})
async def freeze(account: str, ctx: Context) -> str:
    await effect(ctx, account=account)
    return f"froze {account}"


@bank.tool
async def invoice(to: str, key: str, ctx: Context) -> str:
    await effect(ctx, to=to, key=key)
    return f"invoiced {to}"


@bank.tool
async def wire(to: str, ctx: Context) -> str:
    await effect(ctx, to=to)
    raise ToolError("The other bank did not answer")


@bank.tool
async def loan(to: str, ctx: Context) -> str | types.InputRequiredResult:
    if ctx.request_state is None:
        rate = journal().setting("rate", 3)
        journal().write("draft", to=to)
        return question(f"Lend to {to} at {rate} %?", LOAN, rate=rate)
    answer = only_answer(ctx)
    if answer.action != "accept":
        return f"no loan: {answer.action}"
    await effect(ctx, to=to, **json.loads(ctx.request_state), **answer.content)
    return f"lent to {to} from {answer.content['start']}"


@bank.tool
async def joint_account(ctx: Context) -> str | types.InputRequiredResult:
    """Asks the very same question twice."""
    if ctx.request_state is None:
        journal().write("draft")
        return question("Name a holder", NAME, names=[])
    names = [*json.loads(ctx.request_state)["names"], only_answer(ctx).content["name"]]
    if len(names) < 2:
        return question("Name a holder", NAME, names=names)
    await effect(ctx, names=names)
    return " and ".join(names)


@bank.tool
async def card(ctx: Context) -> str:
    """Asks during the call, as servers of the older protocol do."""
    await journal().pass_through("before-question")
    answer = await ctx.elicit("Name on the card?", str)
    await effect(ctx, name=answer.data)
    return f"card for {answer.data}"


class Faults:
    """Answers a tool call as the journal's `fault` says, in place of the server."""

    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        headers = Headers(scope=scope) if scope["type"] == "http" else {}
        if "x-journal" in headers:
            notes = Journal(headers["x-journal"])
            fault = notes.setting("fault")
            applies = fault and headers.get("mcp-method") == fault.get("method", "tools/call")
            if applies and len(notes.read("fault")) < fault.get("times", sys.maxsize):
                notes.write("fault")
                return await self.response(fault)(scope, receive, send)
        return await self.app(scope, receive, send)

    @staticmethod
    def response(fault):
        if "error" in fault:
            body = {"jsonrpc": "2.0", "id": 0, "error": fault["error"]}
            return JSONResponse(body, fault["status"])
        return Response(status_code=fault["status"], headers=fault.get("headers"))


if __name__ == "__main__":
    if sys.argv[1:]:
        app = Faults(bank.http_app())
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
    else:
        bank.run(show_banner=False, log_level="WARNING")
