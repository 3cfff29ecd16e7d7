"""What the benchmark gives each peer's process."""

import contextlib
import os
import time
from pathlib import Path

from langchain.mcp import MCPAdapter
from langchain_core.tools import BaseTool

from benchmarks.load.agent import LOG_VARIABLE
from benchmarks.logs import Log

_log = Log(Path(os.environ[LOG_VARIABLE]))
# Never closed, as the benchmark ends the process.
_sessions = contextlib.AsyncExitStack()


async def mcp_tools() -> list[BaseTool]:
    """All jobs share one MCP client, as they do in the baseline."""
    adapter = await _sessions.enter_async_context(MCPAdapter(os.environ["MCP_URL"]))
    return await adapter.list_tools()


def note(kind: str, job: str = "") -> None:
    _log.append(kind=kind, job=job, at=time.monotonic())
