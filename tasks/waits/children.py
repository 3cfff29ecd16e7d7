"""Starts a child. That is a call like any other, so a replay and a fork find it again."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from langgraph.errors import GraphInterrupt

from holdover.config import ToolConfig
from holdover.errors import HoldoverError
from holdover.ledger import families
from holdover.ledger.calls.records import (
    CHILD_KEY,
    Outcome,
    Response,
    Safety,
    child_id_for,
    text_result,
)
from holdover.ledger.requests.submissions import Submission
from holdover.tasks.attempt.positions import Position
from holdover.tasks.calls.content import to_text
from holdover.tasks.calls.rounds import Request, Send
from holdover.tasks.calls.target import Target
from holdover.tasks.concurrency.loops import Started
from holdover.tasks.tools import hooks
from holdover.tasks.tools.callee import Callee
from holdover.tasks.tools.entry import Entry
from holdover.tasks.waits.reaching import Steps, Work
from holdover.telemetry import tracing


class ChildStart(Callee):
    def __init__(
        self, position: Position, agent: str, input: dict[str, Any], context: dict[str, Any] | None
    ) -> None:
        self._attempt, self._agent = position.attempt, agent
        name = f"start__{agent}"
        self._target = Target(
            name, None, name, ToolConfig(repeatable=True, idempotency_argument=CHILD_KEY)
        )
        arguments = {"input": input} | ({"context": context} if context else {})
        self._entry = Entry(position, self._target, arguments, arguments)

    def steps(self) -> Steps[str]:
        """Makes the call, and returns the child's ID."""
        attempt = self._attempt
        if (result := (yield Work(self._begin))) is None:
            raise GraphInterrupt  # LangGraph lets the other tasks of the step finish.
        if result.get("isError"):
            error = HoldoverError(f"No child {self._agent!r} was started. {to_text(result)}")
            attempt.places.note_raised(error, self._entry.call_id)
            raise error
        if attempt.places.records[self._entry.call_id].origin:
            yield Work(
                lambda _: attempt.services.writer.submit(
                    families.follow, attempt.lease, [to_text(result)]
                )
            )
        return to_text(result)

    def _begin(self, blocks: bool) -> Started[Any]:
        attempt = self._attempt
        loop = hooks.loop_for(attempt, self._target) if blocks else attempt.services.loop
        return self._entry.start(self, loop)

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[Send]:
        yield self._send

    async def current_safety(self) -> Safety:
        return self._target.safety

    async def _send(self, request: Request) -> Response:
        attempt, given = self._attempt, request.arguments
        job = Submission(
            child_id_for(given[CHILD_KEY]),
            self._agent,
            given["input"],
            context=given.get("context"),
            traceparent=tracing.traceparent(),
        )
        request.on_send()
        if refusal := await attempt.services.writer.write(families.start, attempt.lease, job):
            return Response(Outcome.REFUSED, text_result(refusal, is_error=True))
        return Response(Outcome.RESULT, text_result(job.operation_id))
