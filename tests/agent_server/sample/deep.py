"""A `deepagents` agent with an async sub-agent. Only its own test loads it, as that is slow."""

import re
import uuid

from deepagents import create_deep_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from stand_ins import Echo, refund


class Delegating(BaseChatModel):
    """It takes "start TEXT", "check" and "cancel", and repeats anything else."""

    @property
    def _llm_type(self):
        return "delegating"

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, *_, **__):
        verb, _, rest = messages[-1].text.partition(" ")
        reply = AIMessage(f"Heard: {messages[-1].text}")
        if verb in ("start", "check", "cancel"):
            arguments = {"subagent_type": "clerk", "description": rest}
            if verb != "start":
                results = " ".join(each.text for each in messages if each.type == "tool")
                arguments = {"task_id": re.findall(r"task_id: ([\w-]+)", results)[-1]}
            call = {"name": f"{verb}_async_task", "args": arguments, "id": uuid.uuid4().hex}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


clerk = create_deep_agent(Echo(), [refund])
lead = create_deep_agent(
    Delegating(), subagents=[{"name": "clerk", "description": "Refunds.", "graph_id": "clerk"}]
)
