"""Jobs that stream 50 tokens a second to readers of the API, beside a bare FastAPI route."""

import argparse
import asyncio
import re
import statistics
import time
from collections.abc import Callable

from benchmarks.database_cost import spread
from benchmarks.stack import Stack
from benchmarks.streams.agent import TOKENS_PER_SECOND
from benchmarks.streams.site import Site, get, process_seconds
from tests.support.processes import free_port, until

_STAMP = re.compile(rb'"text": "@([0-9.]+)"')


async def delays_of(port: int, path: str, key: str = "") -> list[float]:
    reader, writer = await get(port, path, key)
    delays, rest = list[float](), b""
    while data := await reader.read(2**16):
        now, (lines, _, rest) = time.time(), (rest + data).rpartition(b"\n")
        delays += [now - float(stamp) for stamp in _STAMP.findall(lines)]
    writer.close()
    return delays


async def through_holdover(site: Site, name: str, jobs: int, tokens: int) -> list[list[float]]:
    async def one(number: int) -> list[float]:
        operation_id = f"{name}-{number}"
        await asyncio.sleep(number / jobs)
        await asyncio.to_thread(
            site.client.submit, "clock", str(tokens), operation_id=operation_id, stream=True
        )
        return await delays_of(site.port, f"/api/operations/{operation_id}/stream", site.key)

    return await asyncio.gather(*map(one, range(jobs)))


async def through_bare_route(port: int, jobs: int, tokens: int) -> list[list[float]]:
    async def one(number: int) -> list[float]:
        await asyncio.sleep(number / jobs)
        return await delays_of(port, f"/stream?tokens={tokens}")

    return await asyncio.gather(*map(one, range(jobs)))


def report(name: str, streams: list[list[float]], tokens: int, cpu: dict[str, float]) -> float:
    if any(len(each) != tokens for each in streams):
        raise RuntimeError(f"{name}: a reader did not get exactly {tokens} tokens")
    points = statistics.quantiles([delay * 1000 for each in streams for delay in each], n=100)
    shares = ", ".join(f"{part} {seconds:.2f}" for part, seconds in cpu.items())
    print(f"{name}: median delay {points[49]:.0f} ms, p99 {points[98]:.0f} ms; CPU s: {shares}")
    return sum(cpu.values())


def meter(**gauges: Callable[[], float]) -> Callable[[], dict[str, float]]:
    before = {name: gauge() for name, gauge in gauges.items()}
    return lambda: {name: gauge() - before[name] for name, gauge in gauges.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    jobs, tokens = options.jobs, options.seconds * TOKENS_PER_SECOND
    with Stack() as stack:
        site, port = Site(stack), free_port()
        server = site.serve()
        worker = stack.worker("w1", "--concurrency", str(jobs))
        bare = stack.spawn("bare", "benchmarks.streams.agent", port)
        bare.wait_for_port(port)
        until(lambda: "worker ready" in worker.output, "the worker")
        asyncio.run(through_holdover(site, "warm", 3, 10))
        asyncio.run(through_bare_route(port, 3, 10))
        ratios = []
        for number in range(options.rounds):
            used = meter(server=lambda: process_seconds([bare.popen.pid]))
            baseline = report(
                "bare", asyncio.run(through_bare_route(port, jobs, tokens)), tokens, used()
            )
            used = meter(
                worker=lambda: process_seconds([worker.popen.pid]),
                server=lambda: process_seconds([server.popen.pid]),
                database=site.database_seconds,
                broker=lambda: process_seconds([site.redis.process.popen.pid]),
            )
            streams = asyncio.run(through_holdover(site, f"round{number}", jobs, tokens))
            ratios.append(report("holdover", streams, tokens, used()) / baseline)
        print(f"Times the bare route's CPU: {spread(ratios)}")


if __name__ == "__main__":
    main()
