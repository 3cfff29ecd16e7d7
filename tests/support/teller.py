"""An agent whose model follows the plan in its prompt, and then reports the tools' results."""

import json

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from tests.support.journal import Journal


class Planned(BaseChatModel):
    @property
    def _llm_type(self):
        return "planned"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, *_, **__):
        raise NotImplementedError

    async def _agenerate(self, messages, *_, **__):
        start = max(at for at, message in enumerate(messages) if message.type == "human")
        plan = json.loads(messages[start].text)
        turn = sum(message.type == "ai" for message in messages[start:])
        results = [message.text for message in messages if message.type == "tool"]
        wanted = sum(len(message.tool_calls) for message in messages if message.type == "ai")
        assert wanted == len(results), "a provider would refuse this conversation"
        await Journal(plan["journal"]).pass_through(f"turn-{turn}")
        if turn < len(plan["turns"]):
            # Its IDs repeat from turn to turn, as those of real models can.
            calls = [call | {"id": f"id{at}"} for at, call in enumerate(plan["turns"][turn])]
            message = AIMessage("", tool_calls=calls)
        else:
            message = AIMessage("; ".join(results))
        message.usage_metadata = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
        return ChatResult(generations=[ChatGeneration(message=message)])


def build(tools):
    return create_agent(Planned(), tools)
