"""What idle streams cost `holdover serve`, and idle `wait` calls their own process."""

import argparse
import asyncio
import os
import resource
import statistics
import time

from benchmarks.stack import Stack
from benchmarks.streams.site import Site, get, process_seconds
from holdover import AsyncClient

_OPENED_AT_ONCE = 50
_SETTLE_SECONDS = 3


async def median_get_ms(site: Site) -> float:
    seconds = []
    for _ in range(200):
        began = time.perf_counter()
        reader, writer = await get(site.port, "/api/operations/job-0", site.key)
        await reader.read()
        seconds.append(time.perf_counter() - began)
        writer.close()
        await asyncio.sleep(0.01)  # The requests then span several of the listener's polls.
    return statistics.median(seconds) * 1000


async def idle_cost(site: Site, pid: int, seconds: int) -> str:
    def counts() -> tuple[float, ...]:
        return site.transactions(), process_seconds([pid]), site.database_seconds()

    await asyncio.sleep(_SETTLE_SECONDS)
    before = counts()
    await asyncio.sleep(seconds)
    transactions, own, database = ((b - a) / seconds for a, b in zip(before, counts(), strict=True))
    return f"{transactions:.1f} transactions a second; of a core {own:.1%}, database {database:.1%}"


async def measure(site: Site, names: list[str], seconds: int) -> None:
    server = site.serve()
    await median_get_ms(site)
    alone = await median_get_ms(site)
    streams = []
    for start in range(0, len(names), _OPENED_AT_ONCE):
        paths = (f"/api/operations/{name}/stream" for name in names[start:][:_OPENED_AT_ONCE])
        streams += await asyncio.gather(*(get(site.port, path, site.key) for path in paths))
    # An idle connection reports its transactions to PostgreSQL's count only after ten seconds.
    await asyncio.sleep(10)
    print(f"{len(names):,} streams: {await idle_cost(site, server.popen.pid, seconds)}")
    beside = await median_get_ms(site)
    print(f"A GET: {alone:.1f} ms alone, {beside:.1f} ms beside them ({beside / alone:.2f} times)")
    server.kill()
    for _, writer in streams:
        writer.close()
    async with AsyncClient(site.client.config) as client:
        waits = asyncio.gather(*map(client.wait, names))
        await asyncio.sleep(15)
        print(f"{len(names):,} waits: {await idle_cost(site, os.getpid(), seconds)}")
        if waits.done():
            raise RuntimeError(f"The waits ended early: {waits.exception()}")
        await client.cancel_many(agent="clock")
        await waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readers", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=15, help="15 holds one keep-alive of each")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    names = [f"job-{number}" for number in range(options.readers)]
    with Stack() as stack:
        site = Site(stack)  # With no worker, so each job stays queued.
        job = {"agent": "clock", "prompt": "1", "stream": True}
        site.client.submit_many(job | {"operation_id": name} for name in names)
        asyncio.run(measure(site, names, options.seconds))


if __name__ == "__main__":
    main()
