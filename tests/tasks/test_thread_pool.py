"""The threads on which a loop runs sync nodes and tools."""

import asyncio
import threading

import pytest

from holdover.tasks.concurrency.loops import start_loop, stop_loop


@pytest.fixture
def all_at_once():
    loop = start_loop("pool")

    async def gathered(job, count):
        return await asyncio.gather(*(job() for _ in range(count)))

    yield lambda job, count: asyncio.run_coroutine_threadsafe(gathered(job, count), loop).result(60)
    stop_loop(loop)


def test_threads_are_used_again_however_much_short_work_comes(all_at_once):
    async def job():
        return {await asyncio.to_thread(threading.get_native_id) for _ in range(100)}

    assert len(set().union(*all_at_once(job, 16))) <= 16


def test_no_work_waits_for_a_thread(all_at_once):
    for count in (50, 100, 20):
        all_there = threading.Barrier(count, timeout=30)
        places = all_at_once(lambda at=all_there: asyncio.to_thread(at.wait), count)
        assert sorted(places) == list(range(count))
