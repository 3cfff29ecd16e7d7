"""DBOS: a job is a workflow on a queue, and each call of the model or a tool is a step.

python -m benchmarks.peers.programs.dbos_worker CONCURRENCY
"""

import asyncio
import os
import sys
from typing import Any

from dbos import DBOS
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult

from benchmarks.load.agent import Planned, assemble
from benchmarks.peers.programs.surroundings import mcp_tools, note


class _ModelInSteps(Planned):
    """Middleware could make the steps too, but would cost DBOS more."""

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return await DBOS.run_step_async({"name": "model"}, super()._agenerate, messages)


def _in_steps(name: str, function: Any) -> Any:
    return lambda **arguments: DBOS.run_step_async({"name": name}, function, **arguments)


async def work(concurrency: int) -> None:
    tools = await mcp_tools()
    for tool in tools:
        tool.coroutine = _in_steps(tool.name, tool.coroutine)
    agent = assemble(tools, model_class=_ModelInSteps)

    @DBOS.workflow(name="job")
    async def job(prompt: str) -> str:
        state = await agent.ainvoke({"messages": [("user", prompt)]})
        return str(state["messages"][-1].text)

    # With no limit, its pool grows on Python 3.12 until the system has no thread left.
    limit = {"max_executor_threads": concurrency}
    DBOS(config={"name": "peer", "system_database_url": os.environ["DATABASE_URL"], **limit})
    DBOS.launch()
    await DBOS.register_queue_async(
        "jobs", worker_concurrency=concurrency, polling_interval_sec=0.1
    )
    note("ready")
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(work(int(sys.argv[1])))
