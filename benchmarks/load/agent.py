"""An agent that follows the plan in its prompt, and logs its first and last turns."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool

from benchmarks.agent import Scripted
from benchmarks.logs import Log

LOG_VARIABLE = "BENCHMARK_LOG"
MCP_AGENT = "benchmarks.load.agent:build"


@dataclass(frozen=True)
class Plan:
    tool: str = "record"
    calls: int = 3
    turn_seconds: float = 0
    # A result is random text. With 0, a result is one word.
    result_bytes: int = 0
    # The model then keeps its slot until a file with the job's name appears beside the log.
    is_held: bool = False

    def prompt(self, job: str) -> str:
        return json.dumps([job, asdict(self)])


class Planned(Scripted):
    log: Log
    folder: Path
    # By the server's name for a tool. Holdover puts a prefix before it, and the baseline does not.
    tool_names: dict[str, str]
    # Calls that it makes before those of the plan.
    opening: Sequence[dict[str, Any]] = ()

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        now = time.monotonic()
        messages = [each for each in messages if each.type != "system"]
        if getattr(messages[-1], "status", None) == "error":
            raise RuntimeError(f"A call failed: {messages[-1].text}")
        job, fields = json.loads(messages[0].text)
        plan, turn = Plan(**fields), len(messages) // 2
        if turn == 0:
            self.log.append(kind="start", job=job, at=now)
        while plan.is_held and not (self.folder / job).exists():
            await asyncio.sleep(0.05)
        if plan.turn_seconds:
            await asyncio.sleep(plan.turn_seconds)
        if turn < len(self.opening):
            reply = AIMessage("", tool_calls=[self.opening[turn] | {"id": f"id{turn}"}])
        elif turn < len(self.opening) + plan.calls:
            arguments = {"job": job} | ({"size": plan.result_bytes} if plan.result_bytes else {})
            call = {"name": self.tool_names[plan.tool], "args": arguments, "id": f"id{turn}"}
            reply = AIMessage("", tool_calls=[call])
        else:
            self.log.append(kind="end", job=job, at=time.monotonic())
            reply = AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def build(tools: Sequence[BaseTool]) -> Any:
    return assemble(tools)


def assemble(
    tools: Sequence[BaseTool],
    create: Callable[..., Any] = create_agent,
    model_class: type[Planned] = Planned,
    opening: Sequence[dict[str, Any]] = (),
) -> Any:
    path = Path(os.environ[LOG_VARIABLE])
    names = {tool.name.rpartition("__")[2]: tool.name for tool in tools}
    model = model_class(log=Log(path), folder=path.parent, tool_names=names, opening=opening)
    agent = create(model, tools)
    model.log.append(kind="build", job=str(len(tools)), at=time.monotonic())
    return agent
