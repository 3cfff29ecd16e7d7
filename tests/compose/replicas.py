"""MCP servers that run as replicas behind nginx, and note what each was sent."""

import json

import uvicorn
from fastmcp import Context
from mcp import types
from starlette.responses import Response

from holdover.servers import Call, CurrentCall, DurableServer
from tests.support import bank
from tests.support.journal import Journal

PORT = 8000


def plain(address, folder):
    """It has no defence against repeats."""
    _serve(bank.bank.http_app(), address, folder)


def older(address, folder):
    """It knows nothing of the modern protocol, and keeps its sessions in its memory."""
    app = bank.bank.http_app()

    async def refusing(scope, receive, send):
        version = dict(scope.get("headers", [])).get(b"mcp-protocol-version", b"")
        await (Response(status_code=400) if version >= b"2026" else app)(scope, receive, send)

    _serve(refusing, address, folder)


def durable(address, folder):
    journal = Journal(folder)
    server = DurableServer("bank", database=f"sqlite:///{folder}/bank.db")

    @server.tool
    def joint_account(ctx: Context, call: Call = CurrentCall) -> str | types.InputRequiredResult:
        names = json.loads(ctx.request_state)["names"] if ctx.request_state else []
        names += [answer.content["name"] for answer in (ctx.input_responses or {}).values()]
        journal.write("round", replica=address, names=names)
        if len(names) < 2:
            return bank.question(f"Name holder {len(names) + 1}", bank.NAME, names=names)
        journal.write("effect", names=names)
        return " and ".join(names)

    _serve(server.http_app(), address, folder)


def _serve(app, address, folder):
    journal = Journal(folder)

    async def noting(scope, receive, send):
        unsent = []

        async def reading():
            message = await receive()
            if b'"tools/call"' in message.get("body", b""):
                journal.write("call", replica=address)
            return message

        async def writing(message):
            if message.get("status") == 404:
                journal.write("unknown-session")
            unsent.append(message)
            # Until a response has begun, nginx could still try another replica.
            if message["type"] != "http.response.start" or scope["method"] != "POST":
                while unsent:
                    await send(unsent.pop(0))

        await app(scope, reading, writing)

    uvicorn.run(noting, host=address, port=PORT, log_level="warning")
