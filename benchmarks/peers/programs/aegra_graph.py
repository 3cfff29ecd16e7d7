"""The graph in Aegra's `langgraph.json`. Aegra builds it once, and brings the checkpointer."""

from typing import Any

from benchmarks.load.agent import build
from benchmarks.peers.programs.surroundings import mcp_tools


async def graph() -> Any:
    return build(await mcp_tools())
