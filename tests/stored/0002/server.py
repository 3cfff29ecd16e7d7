"""The server of the stored ledger's jobs. It has no defence against repeats. Do not change it."""

import asyncio
import os
from pathlib import Path

from fastmcp import Context, FastMCP
from mcp import types

shop = FastMCP("shop")

SEATS = {"type": "object", "properties": {"seats": {"type": "integer"}}, "required": ["seats"]}


def effect(words):
    with Path(__file__).with_name("effects.txt").open("a") as file:
        file.write(f"{words}\n")
    return words


async def hang_while_making():
    if os.environ.get("STORED_MAKING"):
        await asyncio.Event().wait()


@shop.tool
async def charge(job: str) -> str:
    return effect(f"charged {job}")


@shop.tool
async def refund(job: str) -> str:
    return effect(f"refunded {job}")


@shop.tool
async def ship(job: str) -> str:
    done = effect(f"shipped {job}")
    await hang_while_making()
    return done


@shop.tool(annotations={"readOnlyHint": True})
async def look(job: str) -> str:
    await hang_while_making()
    return f"saw {job}"


@shop.tool
async def book(job: str, ctx: Context) -> str | types.InputRequiredResult:
    if ctx.request_state is None:
        form = types.ElicitRequestFormParams(message="How many seats?", requested_schema=SEATS)
        asked = {"seats": types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=asked, request_state="asked")
    return effect(f"booked {ctx.input_responses['seats'].content['seats']} for {job}")
