"""The tools of all servers. They differ only in how an effect is had."""

import asyncio
import json
import random
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.utilities.tasks import TaskConfig
from mcp import types

from benchmarks.soak.jobs import QUESTIONS, reading
from benchmarks.soak.judge import DECLINED

# Takes the item, the answers that reached the tool and the store. Returns a receipt.
HaveEffect = Callable[[str, list[str], Any], Awaitable[str]]

_FORM = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}


async def linger() -> None:
    """Gives faults time to land just before an effect, and just after."""
    await asyncio.sleep(random.uniform(0.02, 0.3))


def serve_tools(
    server: FastMCP,
    have_effect: HaveEffect,
    dependency: Any,
    port: int,
    task: TaskConfig | None = None,
) -> None:
    """`dependency` is FastMCP's way to give a tool the store for its effect."""

    @server.tool(annotations={"readOnlyHint": True})
    async def look(item: str) -> str:
        await linger()
        return reading(item)

    @server.tool(task=task)
    async def pay(item: str, store: Any = dependency) -> str:
        return await have_effect(item, [], store)

    @server.tool(task=task)
    async def refund(item: str, code: str = "", store: Any = dependency) -> str:
        """The approver fills in `code`, which shows whose approval let it run."""
        return await have_effect(item, [code], store)

    @server.tool
    async def enrol(
        item: str, ctx: Context, store: Any = dependency
    ) -> str | types.InputRequiredResult:
        codes = json.loads(ctx.request_state or "[]")
        for reply in (ctx.input_responses or {}).values():
            if reply.action != "accept":
                return DECLINED
            codes.append(reply.content["code"])
        if len(codes) >= QUESTIONS["enrol"]:
            return await have_effect(item, codes, store)
        form = types.ElicitRequestFormParams(message="Give a code", requested_schema=_FORM)
        return types.InputRequiredResult(
            input_requests={uuid.uuid4().hex: types.ElicitRequest(params=form)},
            request_state=json.dumps(codes),
        )

    uvicorn.run(server.http_app(), host="127.0.0.1", port=port, log_level="warning")
