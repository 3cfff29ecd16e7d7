"""The ways to reach a server."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from holdover.config import ServerConfig
from holdover.tasks.mcp.delivery import http_client


def transport_for(settings: ServerConfig, folder: Path) -> Any:
    if settings.url is not None:
        return _over_http(settings.url, settings.headers)
    command = sys.executable if settings.command == "python" else str(settings.command)
    program = StdioServerParameters(
        command=command, args=settings.args, env=settings.env, cwd=folder
    )
    # Under Celery, sys.stderr may be a proxy without a file descriptor.
    return stdio_client(program, errlog=sys.__stderr__ or sys.stderr)


@asynccontextmanager
async def _over_http(url: str, headers: dict[str, str]) -> AsyncIterator[Any]:
    async with (
        http_client(headers) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
