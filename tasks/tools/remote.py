"""A server's tools, as an agent gets them and calls them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from functools import partial
from typing import Any, Literal, Self

from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from pydantic import Field, SkipValidation

from holdover.ledger.calls.records import Outcome, Response, Safety
from holdover.ledger.execution import calls
from holdover.tasks.attempt.positions import Position, refuse_unstable
from holdover.tasks.calls import sizes
from holdover.tasks.calls.content import to_artifact, to_content, to_text
from holdover.tasks.calls.rounds import Request, Send
from holdover.tasks.calls.target import Target
from holdover.tasks.endings.kinds import Halted, HandBack
from holdover.tasks.endings.results import plain
from holdover.tasks.internals.langchain import Invocation
from holdover.tasks.mcp.older_sessions import Caller
from holdover.tasks.mcp.servers import ServerHandle
from holdover.tasks.tools import hooks
from holdover.tasks.tools.callee import Callee
from holdover.tasks.tools.entry import Entry
from holdover.tasks.tools.model_schemas import for_models
from holdover.tasks.tools.targets import target_of


class ServerTool(BaseTool):
    """A server's tool as an agent gets it. In a worker, each run of it becomes a `ServerCall`."""

    target: SkipValidation[Target] = Field(exclude=True, repr=False)
    response_format: Literal["content_and_artifact"] = "content_and_artifact"

    @classmethod
    def of(cls, target: Target) -> Self:
        """Raises Unmendable if no model could be shown its schema."""
        return cls(
            name=target.name,
            description=target.description,
            args_schema=for_models(target.schema),
            target=target,
        )

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        refuse_unstable(self.name)


class ServerCall(Callee):
    def __init__(self, invocation: Invocation, position: Position, target: Target) -> None:
        self._invocation, self._attempt, self._target = invocation, position.attempt, target
        arguments = plain(invocation.asked_for)
        arguments.pop(target.policy.idempotency_argument, None)
        self._entry = Entry(position, target, arguments, arguments)

    def run(self) -> tuple[Any, Any]:
        services = self._attempt.services
        if services.servers.runs_in_process(str(self._target.server)):
            loop = services.loop_to_wait_for()
        else:
            loop = hooks.loop_for(self._attempt, self._target)
        return self._give(self._entry.start(self, loop).result())

    async def arun(self) -> tuple[Any, Any]:
        started = asyncio.wrap_future(self._entry.start(self, self._attempt.services.loop))
        return self._give(await asyncio.shield(started))

    def _give(self, result: dict[str, Any] | None) -> tuple[Any, Any]:
        if result is None:
            raise GraphInterrupt  # LangGraph lets the other tasks of the step finish.
        if result.get("isError"):
            error = self._invocation.failure(to_text(result))
            self._attempt.places.note_raised(error, self._entry.call_id)
            raise error
        return to_content(result), to_artifact(result)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Send]:
        async def send(request: Request) -> Response:
            try:
                return sizes.within_limit(with_server(await call(self._target.tool, request)))
            finally:
                attempt.results_in_hand.pop(self._entry.call_id, None)

        def with_server(response: Response) -> Response:
            is_task = response.outcome is Outcome.TASK
            return Response(Outcome.TASK, response.body | {"server": name}) if is_task else response

        def keep(response: Response) -> None:
            # Any other response has to be interpreted before it is recorded.
            is_plain = response.outcome is Outcome.RESULT and not response.body.get("isError")
            if is_plain or response.outcome is Outcome.TASK:
                record = attempt.places.records[self._entry.call_id]
                attempt.results_in_hand[record.call_id] = record, with_server(response)

        attempt, name = self._attempt, str(self._target.server)
        if attempt.stopped.is_set():  # A call would now open a session that nothing releases.
            raise Halted(HandBack())
        caller = Caller(
            attempt.claim.user,
            attempt.claim.thread_id,
            attempt.lease,
            self._entry.call_id,
            earlier_calls=partial(attempt.calls_sent_to, name),
            on_replaced=partial(
                attempt.services.writer.submit, calls.record_new_session, attempt.lease, name
            ),
            loop=asyncio.get_running_loop(),
        )
        with self._server() as server:
            async with server.session(caller, keep) as call:
                yield send

    async def current_safety(self) -> Safety:
        with self._server() as server:
            listing = await server.list_tools()
        for tool in listing:
            if tool.name == self._target.tool:
                return target_of(str(self._target.server), self._target.policy, tool).safety
        return Safety()

    async def may_outlast_its_timeout(self) -> bool:
        with self._server() as server:
            return await server.offers_tasks()

    def _server(self) -> AbstractContextManager[ServerHandle]:
        # The attempt names the user, as a factory may keep the tools that it got for another.
        return self._attempt.services.servers.use(
            str(self._target.server), self._attempt.claim.user
        )
