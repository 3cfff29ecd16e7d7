"""Faults that only PostgreSQL has an answer to."""

import asyncio
import signal

import pytest
from mcp.shared.exceptions import MCPError

from tests.servers.replicas import Shop, send, text

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def shop(postgres, tmp_path_factory):
    made = Shop(postgres.new_database(), tmp_path_factory.mktemp("shop"))
    try:
        made.start(2)
        yield made
    finally:
        made.close()


async def test_a_frozen_transaction_is_taken_over_and_never_commits(shop, one, other):
    shop.hold("desk")
    first = asyncio.create_task(send(one.url, "order", "desk", item="desk"))
    await shop.has_run("desk")
    one.signal(signal.SIGSTOP)
    try:
        shop.release("desk")
        result = await send(other.url, "order", "desk", item="desk")
    finally:
        one.signal(signal.SIGCONT)
    with pytest.raises(MCPError, match="database failed"):
        await first
    assert await send(one.url, "order", "desk", item="desk") == result
    assert (shop.count("desk"), shop.orders("desk")) == (2, 1)


async def test_an_outside_result_outwaits_a_database_that_is_down(shop, one, other, postgres):
    shop.hold("crate")
    first = asyncio.create_task(send(one.url, "ship", "crate", item="crate"))
    await shop.has_run("crate")
    postgres.crash()
    try:
        shop.release("crate")
        with pytest.raises(MCPError, match="database failed"):
            await send(other.url, "ship", "box", item="box")
    finally:
        postgres.start()
    assert text(await first) == "shipped crate, run 1"
    assert text(await send(other.url, "ship", "crate", item="crate")) == "shipped crate, run 1"
    assert shop.count("box") == 0
