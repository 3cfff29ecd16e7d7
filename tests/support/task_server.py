"""An MCP server whose tools run as tasks: python -m tests.support.task_server PORT

A call's `to` argument is the journal that steers it. The tasks are lost with the process.
"""

import asyncio
import sys
from datetime import timedelta

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension
from mcp import types

from tests.support.bank import NAME, Faults, only_answer, question
from tests.support.journal import Journal
from tests.support.processes import Process, free_port
from tests.support.project import environment

server = FastMCP("tasks")
server.add_extension(TasksExtension(url="memory://", concurrency=100))
AS_TASK = TaskConfig(mode="optional", poll_interval=timedelta(milliseconds=100))


@server.tool(task=AS_TASK)
async def render(to: str, seconds: float = 0, fails: bool = False) -> str:
    """Has its effect after `seconds`, and once the gate `working` is open."""
    journal = Journal(to)
    try:
        await journal.pass_through("working")
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        journal.write("cancelled")
        raise
    if fails:
        raise ToolError("out of ink")
    journal.write("effect")
    return "rendered"


@server.tool(task=AS_TASK)
async def engrave(to: str, ctx: Context) -> str | types.InputRequiredResult:
    """Asks for a name, and has its effect once the gate `working` is open."""
    if ctx.request_state is None:
        Journal(to).write("draft")
        return question("Which name?", NAME)
    name = only_answer(ctx).content["name"]
    await Journal(to).pass_through("working")
    Journal(to).write("effect", name=name)
    return f"engraved {name}"


class TaskServer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.start()

    def start(self):
        command = [sys.executable, "-m", "tests.support.task_server", self.port]
        self.process = Process(command, self.folder / "task_server.log", env=environment())
        self.process.wait_for_port(self.port)

    def kill(self):
        self.process.kill()


if __name__ == "__main__":
    app = Faults(server.http_app())
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
