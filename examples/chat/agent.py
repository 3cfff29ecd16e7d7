"""An agent whose refunds need approval, with a stand-in model so that it needs no key."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.tools import BaseTool

import holdover


@holdover.tool(approval=True)
def refund(customer: str, euros: int) -> str:
    """Pays money back to a customer."""
    with open("refunds.txt", "a") as book:
        print(customer, euros, file=book)
    return f"{euros} EUR are on their way to {customer}."


def build(tools: Sequence[BaseTool]) -> Any:
    # For a real model, pass its name instead: create_agent("openai:gpt-5", [refund]).
    return create_agent(StandIn(), [refund])


class StandIn(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "stand-in"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        raise NotImplementedError

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages))

    async def _astream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        text, arguments = reply_to(messages[-1])
        for word in re.findall(r"\S+\s*", text):
            await asyncio.sleep(0.08)
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        if arguments:
            call = {"name": "refund", "args": json.dumps(arguments), "id": "call", "index": 0}
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[call]))


def reply_to(last: BaseMessage) -> tuple[str, dict[str, Any] | None]:
    if last.type == "tool":
        return f"Here is how it went: {last.text}", None
    if wanted := re.search(r"(\d+) EUR to (\w+)", last.text):
        arguments = {"customer": wanted[2], "euros": int(wanted[1])}
        return "I can do that, as soon as you approve it.", arguments
    return f'You wrote "{last.text}". I know only requests like "Refund 40 EUR to Ada".', None
