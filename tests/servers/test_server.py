"""What needs no second process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastmcp.exceptions import ToolError
from fastmcp.server.auth import AccessToken
from fastmcp.server.middleware import Middleware
from mcp.shared.exceptions import MCPError

from holdover.servers import DurableServer, requests
from tests.servers.replicas import is_unknown, rows, send, text
from tests.servers.shop import build
from tests.support.processes import until

pytestmark = pytest.mark.anyio


@pytest.fixture
def server(tmp_path):
    return build(f"sqlite:///{tmp_path / 'shop.db'}", tmp_path)


def test_replicas_that_start_at_once_agree_on_one_key(database_url):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: DurableServer("shop", database=database_url), range(6)))
    assert len(rows(database_url, "SELECT * FROM holdover_server_keys")) == 1


async def test_old_records_are_deleted_unless_their_outcome_is_unknown(database_url, tmp_path):
    server = build(database_url, tmp_path)
    await send(server, "order", "old", item="a")
    assert is_unknown(await send(server, "ship", "unknown", item="b", then="time out"))
    with server.engine.begin() as db:
        db.exec_driver_sql("UPDATE holdover_server_calls SET used_at = used_at - 31 * 86400")
    await send(server, "order", "new", item="c")
    await send(
        build(database_url, tmp_path), "order", "new", item="c"
    )  # Starts a replica's upkeep.

    def kept():
        return sorted(rows(database_url, "SELECT call_id FROM holdover_server_calls"))

    await asyncio.to_thread(until, lambda: kept() == [("new",), ("unknown",)], "pruning", 10)


async def test_a_refreshed_token_is_the_same_caller(server, monkeypatch):
    def sign_in(token, subject):
        verified = AccessToken(token=token, client_id="app", scopes=[], subject=subject)
        monkeypatch.setattr(requests, "get_access_token", lambda: verified)

    sign_in("old", "ada")
    first = await send(server, "order", "id", item="a")
    sign_in("new", "ada")
    assert await send(server, "order", "id", item="a") == first
    sign_in("new", "bob")
    with pytest.raises(MCPError, match="first used for"):
        await send(server, "order", "id", item="a")


async def test_a_repeat_passes_the_servers_middleware(server):
    class Closed(Middleware):
        async def on_call_tool(self, context, call_next):
            raise ToolError("Closed")

    await send(server, "order", "id", item="a")
    server.add_middleware(Closed())
    assert text(await send(server, "order", "id", item="a")) == "Closed"


async def test_a_tool_that_calls_another_does_not_wait_for_itself(server):
    @server.tool
    async def both() -> str:
        return text(await server.call_tool("ship", {"item": "a"}))

    for _ in range(2):
        assert text(await send(server, "both", "id")) == "shipped a, run 1"


async def test_a_read_only_tool_is_not_recorded(server):
    assert [text(await send(server, "look", "id", item="a")) for _ in range(2)] == ["1", "2"]


async def test_a_replica_without_the_tool_refuses_and_records_nothing(server):
    with pytest.raises(MCPError, match="Unknown tool"):
        await send(server, "gift", "id")
    server.tool(lambda: "wrapped", name="gift")
    assert text(await send(server, "gift", "id")) == "wrapped"


@pytest.mark.parametrize("call_id", ["", 7, "a\0b", "x" * 501])
async def test_a_malformed_call_id_is_refused(server, call_id):
    with pytest.raises(MCPError, match="printable"):
        await send(server, "order", call_id, item="a")


@pytest.mark.parametrize("database", ["sqlite://", "mysql://localhost/shop"])
def test_a_database_that_cannot_be_shared_is_refused(database):
    with pytest.raises(ValueError, match="sqlite:///FILE"):
        DurableServer("shop", database=database)
