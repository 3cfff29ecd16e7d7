"""The agent on LangChain's own MCP adapter, with no durability and nothing tuned.

python -m benchmarks.load.floor PORT SERVER_URL CONCURRENCY FACTORY
Each line sent to PORT is a prompt.
"""

import asyncio
import pkgutil
import sys

from langchain.mcp import MCPAdapter

from benchmarks.load.agent import MCP_AGENT


async def serve(port: int, url: str, concurrency: int, factory: str) -> None:
    slots = asyncio.Semaphore(concurrency)
    # A job that fails ends the group and so the process, which the benchmark notices.
    async with MCPAdapter(url) as adapter, asyncio.TaskGroup() as jobs:
        build = pkgutil.resolve_name(factory)
        agent = build(await adapter.list_tools()) if factory == MCP_AGENT else build()

        async def run(prompt: str) -> None:
            async with slots:
                await agent.ainvoke({"messages": [("user", prompt)]})

        async def take(reader: asyncio.StreamReader, _: asyncio.StreamWriter) -> None:
            async for line in reader:
                jobs.create_task(run(line.decode()))

        await asyncio.start_server(take, "127.0.0.1", port)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4]))
