"""A tool that loses touch with its upstream, or with the rules of its transaction."""

import asyncio
import smtplib
import threading

import httpx2
import pytest
import requests
from botocore.exceptions import ClientError, ResponseStreamingError
from fastmcp import Client
from fastmcp.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from sqlalchemy import Column, Connection, MetaData, Table, Text, select

from holdover.servers import Call, CurrentCall, DurableServer, Transaction
from holdover.servers.cut_offs import cut_off_by

pytestmark = pytest.mark.anyio

tables = MetaData()
rows = Table("rows", tables, Column("x", Text))


@pytest.fixture
def server(database_url):
    return DurableServer("s", database=database_url, tables=tables)


async def send(server, tool, call_id="c1", **meta):
    meta = {f"holdover/{key}": value for key, value in (meta | {"call-id": call_id}).items()}
    async with Client(server) as client:
        result = await client.session.call_tool(tool, {}, meta=meta)
    return (result.meta or {}).get("holdover/outcome") or result.content[0].text


def with_status(status):
    request = httpx2.Request("POST", "http://upstream.invalid")
    return httpx2.HTTPStatusError("?", request=request, response=httpx2.Response(status))


def wrapped(error):
    outer = RuntimeError("The SDK gave up")
    outer.__cause__ = error
    return outer


@pytest.mark.parametrize(
    ("error", "is_open"),
    [
        (requests.ReadTimeout(), True),
        (smtplib.SMTPServerDisconnected(), True),
        (wrapped(httpx2.RemoteProtocolError("?")), True),
        (ExceptionGroup("?", [ValueError(), httpx2.ReadTimeout("?")]), True),
        (with_status(504), True),
        (with_status(422), False),
        (ClientError({"ResponseMetadata": {"HTTPStatusCode": 503}}, "PutItem"), True),
        (ClientError({"ResponseMetadata": {"HTTPStatusCode": 400}}, "PutItem"), False),
        (ResponseStreamingError(error="?"), True),
        (FileNotFoundError(), False),
        (ToolError("Sold out"), False),
    ],
)
def test_which_errors_leave_the_outcome_open(error, is_open):
    assert (cut_off_by(wrapped(error)) is not None) == is_open


async def test_a_permit_that_arrives_while_the_tool_runs_is_void(server, monkeypatch):
    running, waited, effects = asyncio.Event(), asyncio.Event(), []

    @server.tool
    async def pay() -> str:
        running.set()
        await waited.wait()
        effects.append("paid")
        raise TimeoutError

    first = asyncio.create_task(send(server, "pay"))
    await running.wait()
    try_once = server._run_shielded

    async def noting(*arguments):
        step = await try_once(*arguments)
        waited.set()
        return step

    monkeypatch.setattr(server, "_run_shielded", noting)
    assert [await send(server, "pay", permit="1"), await first] == ["unknown", "unknown"]
    assert (await send(server, "pay", permit="1"), effects) == ("unknown", ["paid"])


async def test_a_transaction_whose_upstream_times_out_runs_again_under_its_key(server):
    keys = []

    @server.tool
    def pay(call: Call = CurrentCall, db: Connection = Transaction) -> str:
        keys.append(call.id)
        if len(keys) == 1:
            raise httpx2.ReadTimeout("?")
        return "paid"

    with pytest.raises((MCPError, ExceptionGroup)):
        await send(server, "pay")
    assert (await send(server, "pay"), keys) == ("paid", ["c1", "c1"])


async def test_a_tool_that_commits_through_the_driver_is_not_run_again(server):
    @server.tool
    def pay(db: Connection = Transaction) -> str:
        db.execute(rows.insert().values(x="paid"))
        db.connection.commit()
        return "paid"

    with pytest.raises((MCPError, ExceptionGroup)):
        await send(server, "pay")
    assert await send(server, "pay") == "unknown"
    with server.engine.connect() as connection:
        assert len(connection.execute(select(rows)).all()) == 1


async def test_many_sync_tools_do_not_wait_for_each_others_threads(server):
    together = threading.Barrier(45, timeout=60)

    @server.tool
    def meet() -> str:
        together.wait()
        return "met"

    calls = (send(server, "meet", f"c{n}") for n in range(together.parties))
    assert set(await asyncio.gather(*calls)) == {"met"}
