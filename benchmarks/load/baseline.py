"""The agent on LangChain's own MCP adapter, with no durability and nothing tuned.

python -m benchmarks.load.baseline PORT SERVER_URL CONCURRENCY FACTORY [--in-memory]
Each line sent to PORT is a prompt. With --in-memory, LangGraph's own saver keeps each step.
"""

import asyncio
import pkgutil
import sys
import uuid
from typing import Any

from langchain.mcp import MCPAdapter
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.load.agent import MCP_AGENT


async def serve(port: int, url: str, concurrency: int, factory: str, saves: bool) -> None:
    slots = asyncio.Semaphore(concurrency)
    # A job that fails ends the group and so the process, which the benchmark notices.
    async with MCPAdapter(url) as adapter, asyncio.TaskGroup() as jobs:
        build = pkgutil.resolve_name(factory)
        agent = build(await adapter.list_tools()) if factory == MCP_AGENT else build()
        agent.checkpointer = InMemorySaver() if saves else None

        async def run(prompt: str) -> None:
            given = {"messages": [("user", prompt)]}
            async with slots:
                await (_run_and_save(agent, given) if saves else agent.ainvoke(given))

        async def take(reader: asyncio.StreamReader, _: asyncio.StreamWriter) -> None:
            async for line in reader:
                jobs.create_task(run(line.decode()))

        await asyncio.start_server(take, "127.0.0.1", port)
        await asyncio.Event().wait()


async def _run_and_save(agent: Any, given: dict[str, Any]) -> None:
    thread_id = str(uuid.uuid4())
    await agent.ainvoke(given, {"configurable": {"thread_id": thread_id}}, durability="sync")
    # Otherwise later rounds would pay for earlier ones.
    agent.checkpointer.delete_thread(thread_id)


if __name__ == "__main__":
    port, url, concurrency, factory, *flags = sys.argv[1:]
    asyncio.run(serve(int(port), url, int(concurrency), factory, "--in-memory" in flags))
