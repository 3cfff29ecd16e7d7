"""Tells the model when what its earlier calls left on a server is gone."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage

from holdover.tasks.attempt.positions import current_attempt

_NOTICE = (
    "During this task, the session with the tool server {server!r} was lost, and a new session "
    "takes its place. State that earlier calls left in the old one, such as an open page or a "
    "login, is gone. Their other effects stand. Check the state before you rely on it."
)


class SessionNotice(AgentMiddleware[Any, Any]):
    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        attempt = current_attempt.get()
        if attempt and (servers := attempt.servers_with_lost_sessions()):
            parts = [str(request.system_message.text)] if request.system_message else []
            parts += [_NOTICE.format(server=server) for server in servers]
            request = request.override(system_message=SystemMessage("\n\n".join(parts)))
        return await handler(request)
