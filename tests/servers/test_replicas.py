import asyncio
import contextlib
import signal

import pytest
from mcp.shared.exceptions import MCPError

from tests.servers.replicas import connect, is_unknown, send, text
from tests.support.project import asked, call, completed

pytestmark = pytest.mark.anyio
either_kind = pytest.mark.parametrize("tool", ["order", "ship"])


async def held(shop, replica, tool, item, **options):
    """A call that has had its effect, and has not returned."""
    shop.hold(item)
    runs = shop.count(item)
    task = asyncio.create_task(send(replica.url, tool, item, item=item, **options))
    await shop.has_run(item, runs + 1)
    return task


async def abandon(task):
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError, Exception):
        await task


@either_kind
async def test_a_repeat_waits_for_a_call_whose_client_left(shop, one, other, tool):
    item = f"left-{tool}"
    await abandon(await held(shop, one, tool, item))
    repeat = asyncio.create_task(send(other.url, tool, item, item=item))
    # Longer than a lease, which a live replica must renew.
    done, _ = await asyncio.wait([repeat], timeout=2.2 if tool == "ship" else 0.5)
    assert not done
    shop.release(item)
    result = await repeat
    assert not result.is_error
    assert await send(one.url, tool, item, item=item) == result
    assert shop.count(item) == 1


async def test_a_call_id_is_refused_for_anything_but_its_call(shop, one, other):
    await send(one.url, "order", "mine", token="ada", item="secret")
    for tool, token, item in [
        ("order", "ada", "another"),
        ("ship", "ada", "secret"),
        ("order", "bob", "secret"),
        ("order", None, "secret"),
    ]:
        with pytest.raises(MCPError, match="first used for") as refusal:
            await send(other.url, tool, "mine", token=token, permit="1", item=item)
        assert "secret" not in repr(refusal.value.error)
    assert (shop.count("secret"), shop.count("another")) == (1, 0)


@either_kind
async def test_an_error_is_the_result_and_undoes_the_transaction(shop, one, other, tool):
    item = f"error-{tool}"
    first = await send(one.url, tool, item, item=item, then="raise")
    assert first.is_error
    assert not is_unknown(first)
    assert await send(other.url, tool, item, item=item, then="raise") == first
    assert (shop.count(item), shop.orders(item)) == (1, 0)


@pytest.mark.parametrize("then", ["commit", "rollback"])
async def test_a_tool_cannot_end_the_transaction_itself(shop, one, then):
    assert "must not commit" in text(await send(one.url, "order", then, item=then, then=then))
    assert not (await send(one.url, "order", f"after-{then}", item="next")).is_error
    assert shop.orders(then) == 0


async def test_an_upstream_timeout_is_unknown_until_a_permit(shop, one, other):
    options = {"item": "slow", "then": "time out"}
    assert is_unknown(await send(one.url, "ship", "slow", **options))
    assert is_unknown(await send(other.url, "ship", "slow", **options))
    assert text(await send(other.url, "ship", "slow", permit="1", **options)).endswith("run 2")


async def test_a_crowd_of_calls_and_repeats_shares_two_transactions(shop, one, other):
    async with connect(one.url) as first, connect(other.url) as second:
        await asyncio.gather(
            *(
                client.call_tool(
                    tool, {"item": f"{tool}{n}"}, meta={"holdover/call-id": f"{tool}{n}"}
                )
                for n in range(20)
                for tool in ("order", "ship")
                for client in (first, second)
            )
        )
    counts = {(shop.orders(f"order{n}"), shop.count(f"ship{n}")) for n in range(20)}
    assert counts == {(1, 1)}


async def test_each_round_runs_once_on_any_replica(shop, one, other):
    async def twice(after):
        both = [
            send(each.url, "engrave", "ring", after=after, item="ring") for each in (one, other)
        ]
        return await asyncio.gather(*both)

    first, _ = await twice(None)
    _, second = await twice(first)
    await twice(None)  # The call starts anew.
    assert shop.count("ring") == 2
    results = [*await twice(second), *await twice(first)]
    assert {text(each) for each in results} == {"engraved draft 1 with state same"}
    assert (shop.count("ring"), shop.count("ring", "drafted")) == (3, 1)


async def test_a_caller_without_call_ids_gets_a_new_call_each_time(shop, one, other):
    for _ in range(2):
        await send(one.url, "order", None, item="plain")
    assert shop.orders("plain") == 2
    response = None
    for replica in (one, other, one):
        response = await send(replica.url, "engrave", None, after=response, item="cup")
    assert text(response).startswith("engraved draft 1")


async def test_a_killed_transaction_leaves_nothing_and_runs_again(shop, one, other):
    first = await held(shop, one, "order", "killed")
    repeat = asyncio.create_task(send(other.url, "order", "killed", item="killed"))
    one.kill()
    shop.release("killed")
    await abandon(first)
    one.restart()
    assert (await repeat).structured_content == {"item": "killed", "run": 2}
    assert shop.orders("killed") == 1


async def test_a_permit_is_good_for_one_run(shop, one, other):
    first = await held(shop, one, "ship", "lost", permit="1")
    one.restart()
    await abandon(first)
    shop.release("lost")
    for permit in (None, "1"):
        assert is_unknown(await send(other.url, "ship", "lost", permit=permit, item="lost"))
    for permit in ("2", "2", "3", None):
        result = await send(other.url, "ship", "lost", permit=permit, item="lost")
        assert text(result) == "shipped lost, run 2"


async def test_a_frozen_replica_is_unknown_until_it_wakes_with_its_result(shop, one, other):
    first = await held(shop, one, "ship", "frozen")
    one.signal(signal.SIGSTOP)
    try:
        assert is_unknown(await send(other.url, "ship", "frozen", item="frozen"))
    finally:
        shop.release("frozen")
        one.signal(signal.SIGCONT)
    assert await first == await send(other.url, "ship", "frozen", permit="1", item="frozen")
    assert shop.count("frozen") == 1


async def test_a_long_transaction_does_not_make_its_replica_look_dead(shop, one, other):
    outside = await held(shop, one, "ship", "patient")
    blocking = await held(shop, one, "order", "blocking")
    repeat = asyncio.create_task(send(other.url, "ship", "patient", item="patient"))
    await asyncio.wait([repeat], timeout=2)  # Longer than a lease.
    shop.release("blocking")
    await blocking
    done, _ = await asyncio.wait([repeat], timeout=0.6)
    shop.release("patient")
    assert not done
    assert await repeat == await outside


async def test_holdover_asks_a_person_about_an_outside_effect(shop, one, project):
    project.server.update(url=one.url, repeatable=True)
    shop.hold("parcel")
    project.submit(call("ship", item="parcel"))
    running = asyncio.create_task(asyncio.to_thread(project.run))
    await shop.has_run("parcel")
    one.restart()
    shop.release("parcel")
    assert asked(await running).request_type == "reconcile"
    assert shop.count("parcel") == 1
    project.answer("retry")
    assert completed(project.run()) == "shipped parcel, run 2"


async def test_holdover_needs_nobody_for_a_transactional_effect(shop, one, project):
    project.server.update(url=one.url, repeatable=True)
    shop.hold("lamp")
    project.submit(call("order", item="lamp"))
    running = asyncio.create_task(asyncio.to_thread(project.run))
    await shop.has_run("lamp")
    one.restart()
    shop.release("lamp")
    completed(await running)
    assert (shop.count("lamp"), shop.orders("lamp")) == (2, 1)
