"""A replica with no defence: every request that reaches it has its effect."""

import os
import uuid
from pathlib import Path

from fastmcp import FastMCP
from fastmcp.dependencies import Depends
from mcp.server.request_state import RequestStateSecurity

from benchmarks.logs import Log
from benchmarks.soak.tools import linger, serve_tools


def build(name: str, state_key: str) -> FastMCP:
    return FastMCP(name, request_state_security=RequestStateSecurity(keys=[state_key]))


def serve(port: int, log_path: Path, state_key: str) -> None:
    log = Log(log_path)
    serve_tools(build("plain", state_key), have_effect, Depends(lambda: log), port)


async def have_effect(item: str, answers: list[str], log: Log) -> str:
    log.append(event="began", item=item, pid=os.getpid())
    try:
        await linger()
        receipt = uuid.uuid4().hex
        log.append(event="effect", item=item, answers=answers, receipt=receipt)
        await linger()
        return receipt
    finally:
        log.append(event="ended", item=item, pid=os.getpid())
