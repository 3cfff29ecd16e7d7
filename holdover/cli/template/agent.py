"""The clerk: an ordinary LangChain agent. Holdover gives it its tools and its checkpoints."""

import re
from collections.abc import Sequence
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool


def build(tools: Sequence[BaseTool]) -> Any:
    # For a real model, pass its name instead: create_agent("openai:gpt-5", tools).
    return create_agent(ScriptedModel(), tools)


class ScriptedModel(BaseChatModel):
    """A stand-in for a model: given "Order 2 lamps", it looks the item up and orders it."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=next_message(messages))])


def next_message(messages: list[BaseMessage]) -> AIMessage:
    request = next(message.text for message in reversed(messages) if message.type == "human")
    wanted = re.search(r"(\d+) +([a-z]+?)s?\b", request.lower())
    if wanted is None:
        return AIMessage('This model is scripted, and knows only requests like "Order 2 lamps".')
    quantity, item = int(wanted[1]), wanted[2]
    last = messages[-1]
    if not isinstance(last, ToolMessage):
        return call("shop__look_up", item=item)
    if last.name == "shop__look_up" and last.status == "success":
        return call("shop__place_order", item=item, quantity=quantity)
    return AIMessage(last.text)


def call(tool: str, **arguments: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": f"call_{tool}"}])
