"""Tells the model of a tool call that cannot be parsed, where the agent would otherwise end."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import HumanMessage

from holdover.tasks.endings.useless_replies import (
    BROKEN_CALL,
    fault_of,
    last_reply,
    told_of_broken_calls,
)

_MORE_TRIES = 2
_MALFORMED = "Your last tool call was malformed, and was not run. Make it again, with valid JSON."


class TellOfBrokenCalls(AgentMiddleware[Any, Any]):
    """This middleware adds no node, so the graph's stored checkpoints still fit."""

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        kept: list[Any] = []
        response = await handler(request)
        for _ in range(_MORE_TRIES):
            reply = last_reply({"messages": response.result})
            if reply is None or reply.tool_calls or fault_of(reply) != BROKEN_CALL:
                break
            results = told_of_broken_calls(reply)
            kept += [reply, *results] if results else []
            # A call that has no ID can get no result.
            aside = [] if results else [HumanMessage(_MALFORMED)]
            response = await handler(request.override(messages=[*request.messages, *kept, *aside]))
        return ModelResponse([*kept, *response.result], response.structured_response)
