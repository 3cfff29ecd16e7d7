"""An MCP server that logs when each request arrives, and holds an item's first for ever."""

import asyncio
import time
from pathlib import Path

import uvicorn
from fastmcp import FastMCP

from benchmarks.logs import Log


def serve(port: int, log_path: Path) -> None:
    server, log, seen = FastMCP("watch"), Log(log_path), set[str]()

    @server.tool(annotations={"readOnlyHint": True})
    async def hold(item: str) -> str:
        log.append(item=item, at=time.time())
        if item not in seen:
            seen.add(item)
            await asyncio.Event().wait()
        return item

    uvicorn.run(server.http_app(), host="127.0.0.1", port=port, log_level="warning")
