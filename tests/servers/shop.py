"""A server with a tool of each kind.

A call stops at the gate of its item, for as long as that file exists.
"""

import asyncio
import time

import uvicorn
from fastmcp import Context
from fastmcp.exceptions import ToolError
from mcp import types
from sqlalchemy import Column, Connection, MetaData, Table, Text

from holdover.servers import Call, CurrentCall, DurableServer, Transaction

tables = MetaData()
orders = Table("orders", tables, Column("item", Text))


def build(database, folder, **options):
    server = DurableServer("shop", database=database, tables=tables, **options)

    def note(kind, item):
        """Returns how often that has happened."""
        with (folder / f"{kind}-{item}").open("a") as file:
            file.write("x")
            return file.tell()

    def is_held(item):
        return (folder / f"gate-{item}").exists()

    @server.tool
    def order(item: str, then: str = "", db: Connection = Transaction) -> dict:
        db.execute(orders.insert().values(item=item))
        run = note("ran", item)
        while is_held(item):
            time.sleep(0.02)
        if then == "raise":
            raise ToolError("Sold out")
        if then:
            getattr(db, then)()
            db.execute(orders.insert().values(item=item))
        return {"item": item, "run": run}

    @server.tool
    async def ship(item: str, ctx: Context, then: str = "") -> str:
        run = note("ran", item)
        while is_held(item):
            await asyncio.sleep(0.02)
        await ctx.report_progress(1, 1)
        if then == "raise":
            raise ToolError("No such address")
        if then == "time out" and run == 1:
            raise TimeoutError
        return f"shipped {item}, run {run}"

    @server.tool(annotations={"readOnlyHint": True})
    def look(item: str) -> int:
        return note("ran", item)

    @server.tool
    async def engrave(
        item: str, ctx: Context, call: Call = CurrentCall
    ) -> str | types.InputRequiredResult:
        """Asks the same question, with the same state, until the third round."""

        async def make():
            return note("drafted", item)

        draft = await call.adraft("blank", make)
        if note("ran", item) < 3:
            schema = {"type": "object", "properties": {}}
            form = types.ElicitRequestFormParams(message="Go on?", requested_schema=schema)
            request = types.ElicitRequest(params=form)
            return types.InputRequiredResult(input_requests={"go": request}, request_state="same")
        return f"engraved draft {draft} with state {ctx.request_state}"

    return server


def serve(port, database, folder):
    shop = build(database, folder, lease_seconds=1.5, idle_seconds=4, max_transactions=2)
    uvicorn.run(shop.http_app(), host="127.0.0.1", port=port, log_level="warning")
