"""An agent whose prompt lists its turns: a tool to call, or a way for the model to fail."""

import json
import time
from collections.abc import Sequence
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool

import holdover
from benchmarks.agent import Scripted

BREAK, STUMBLE = "a permanent error", "a transient error"


class Listed(Scripted):
    # The jobs whose model has failed, and that have not been tried again yet.
    stumbled: set[str]

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        start = max(at for at, message in enumerate(messages) if message.type == "human")
        job, steps = json.loads(messages[start].text)
        turn = sum(message.type == "ai" for message in messages[start:])
        step = steps[turn] if turn < len(steps) else None
        if step == BREAK:
            raise ValueError("The model broke")
        if step == STUMBLE:
            self.stumbled ^= {job}
            if job in self.stumbled:
                raise ConnectionError("The model is out of reach")
        if step in (None, STUMBLE):
            reply = AIMessage("Done. " * 100)
        else:
            reply = AIMessage("", tool_calls=[{"name": step, "args": {"job": job}, "id": "id"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


@holdover.tool
def look_up(job: str) -> str:
    """A sync tool, which takes a thread."""
    time.sleep(0.01)
    return job


@holdover.tool
async def refuse(job: str) -> str:
    """A tool whose error goes to the model."""
    raise LookupError(job)


def build(tools: Sequence[BaseTool]) -> Any:
    return create_agent(Listed(stumbled=set()), [*tools, look_up, refuse])


def token_for(user: str, server: str) -> str:
    return f"token-of-{user}"
