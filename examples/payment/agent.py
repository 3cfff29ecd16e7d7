"""An ordinary LangChain agent, with a scripted model so that it needs no key."""

import re
from collections.abc import Sequence
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool


def build(tools: Sequence[BaseTool]) -> Any:
    # For a real model, pass its name instead: create_agent("openai:gpt-5", tools).
    return create_agent(ScriptedModel(), tools)


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=reply_to(messages[-1]))])


def reply_to(last: BaseMessage) -> AIMessage:
    if last.type == "tool":
        return AIMessage(last.text)
    wanted = re.search(r"(\d+) EUR to (\w+)", last.text)
    if wanted is None:
        return AIMessage('This model knows only requests like "Pay 40 EUR to Ada".')
    arguments = {"euros": int(wanted[1]), "payee": wanted[2]}
    return AIMessage("", tool_calls=[{"name": "bank__pay", "args": arguments, "id": "call"}])
