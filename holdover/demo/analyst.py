"""The analyst agent, with a scripted model that needs no key."""

import json
from collections.abc import Sequence
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool

from holdover.demo.sources import Source


def build(tools: Sequence[BaseTool]) -> Any:
    return create_agent(ScriptedModel(), tools)


class ScriptedModel(BaseChatModel):
    """Like a real model it knows only the conversation, so it can continue in any process."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        results = [message.text for message in messages if isinstance(message, ToolMessage)]
        return ChatResult(generations=[ChatGeneration(message=_next_step(results))])


def _next_step(results: Sequence[str]) -> AIMessage:
    def call(tool: str, **arguments: str) -> AIMessage:
        wanted = {"name": f"research__{tool}", "args": arguments, "id": f"step_{len(results)}"}
        return AIMessage("", tool_calls=[wanted])

    if not results:
        return call("list_sources")
    names, later = json.loads(results[0]), results[1:]
    if len(later) < len(names):
        return call("read_source", name=names[len(later)])
    if len(later) == len(names):
        report = _draft([Source(**json.loads(text)) for text in later])
        return call("publish_report", title="Competitor report (sample data)", body=report)
    return AIMessage(results[-1])


def _draft(sources: Sequence[Source]) -> str:
    by_price = sorted(sources, key=lambda source: source.euros_per_seat)
    lines = [f"- {s.company}, {s.euros_per_seat} EUR a seat, {s.news}." for s in by_price]
    return "\n".join([*lines, "", f"Watch {by_price[0].company}: it undercuts the others."])
