"""Celery, tuned: its threads share one event loop, one graph and a pool of connections.

python -m benchmarks.peers.programs.celery_worker CONCURRENCY
"""

import asyncio
import os
import sys
from typing import Any

from anyio.from_thread import start_blocking_portal
from celery import Celery
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.load.agent import build
from benchmarks.peers.programs.surroundings import mcp_tools, note


async def _durable_agent() -> Any:
    settings = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    pool = AsyncConnectionPool(os.environ["DATABASE_URL"], min_size=8, kwargs=settings, open=False)
    await pool.open(wait=True)
    agent = build(await mcp_tools())
    agent.checkpointer = AsyncPostgresSaver(pool)
    await agent.checkpointer.setup()
    return agent


async def _run(agent: Any, job: str, prompt: str) -> None:
    config = {"configurable": {"thread_id": job}}
    # A message that is delivered again continues from the last checkpoint.
    is_new = await agent.checkpointer.aget_tuple(config) is None
    given = {"messages": [("user", prompt)]} if is_new else None
    await agent.ainvoke(given, config, durability="sync")
    note("stored", job)


def work(concurrency: str) -> None:
    app = Celery(broker=os.environ["REDIS_URL"])
    app.conf.task_acks_late = app.conf.task_reject_on_worker_lost = True
    app.conf.worker_prefetch_multiplier = 1
    with start_blocking_portal() as portal:
        agent, loop = portal.call(_durable_agent), portal.call(asyncio.get_running_loop)

        @app.task(name="job")
        def _(job: str, prompt: str) -> None:
            asyncio.run_coroutine_threadsafe(_run(agent, job, prompt), loop).result()

        app.worker_main(["worker", "--pool=threads", f"--concurrency={concurrency}"])


if __name__ == "__main__":
    work(sys.argv[1])
