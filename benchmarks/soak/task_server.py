"""A server with no defence, which pays and refunds in tasks. They are lost with its process."""

import asyncio
import random
from datetime import timedelta
from pathlib import Path

from fastmcp.dependencies import Depends
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension

from benchmarks.logs import Log
from benchmarks.soak import plain_server
from benchmarks.soak.tools import serve_tools

# Long enough for most jobs to park, and far within the time that the person waits for an effect.
_LONGEST_DELAY_SECONDS = 2


def serve(port: int, log_path: Path, state_key: str) -> None:
    log, server = Log(log_path), plain_server.build("tasks", state_key)
    server.add_extension(TasksExtension(url="memory://", concurrency=500))
    task = TaskConfig(mode="required", poll_interval=timedelta(milliseconds=100))
    serve_tools(server, _have_effect, Depends(lambda: log), port, task)


async def _have_effect(item: str, answers: list[str], log: Log) -> str:
    await asyncio.sleep(random.uniform(0, _LONGEST_DELAY_SECONDS))
    return await plain_server.have_effect(item, answers, log)
