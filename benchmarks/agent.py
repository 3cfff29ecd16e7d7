"""An agent whose prompt is a JSON list of turns, each a list of tool calls.

It makes those calls, and then replies with a JSON list of their results.
"""

import json
from collections.abc import Sequence
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool


class Scripted(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **_: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        turns = json.loads(messages[0].text)
        turn = sum(message.type == "ai" for message in messages)
        if turn < len(turns):
            # The IDs repeat from turn to turn, as those of real models can.
            calls = [call | {"id": f"id{at}"} for at, call in enumerate(turns[turn])]
            reply = AIMessage("", tool_calls=calls)
        else:
            reply = AIMessage(json.dumps([each.text for each in messages if each.type == "tool"]))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return self._generate(messages)


def build(tools: Sequence[BaseTool]) -> Any:
    return create_agent(Scripted(), tools)
