"""Polls the task that a server has answered a call with, and parks the job if it takes long."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from holdover.ledger.calls import server_tasks
from holdover.ledger.calls.records import CallRecord, Outcome, Response, Round
from holdover.ledger.execution import calls
from holdover.ledger.questions import consents
from holdover.ledger.waits.awaited import Awaited
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.calls import asks, steps
from holdover.tasks.calls.target import Target
from holdover.tasks.endings.kinds import BackOff, Fail, Halted, HandBack, Park
from holdover.tasks.mcp.server_tasks import Method

QUICK_POLLS = 3
QUICK_POLL_SECONDS = 1


class Polling:
    """A poll leaves no record. Once the job is parked, the workers' task watchers poll for it."""

    def __init__(
        self,
        attempt: Attempt,
        target: Target,
        call: CallRecord,
        begun: Round,
        authorize: Callable[[], Awaitable[None]],
    ) -> None:
        assert begun.response is not None
        self._attempt = attempt
        self._target = target
        self._call = call
        self._begun = begun
        self._authorize = authorize
        self._server: str = begun.response["server"]
        self._task_id: str = begun.response["task_id"]
        self._answered: set[str] = set()

    async def ending(self) -> Response:
        """The task's result, or that it is lost. Raises Halted until there is either."""
        for polls_left in reversed(range(QUICK_POLLS)):
            state = await self._request("tasks/get")
            if state.outcome is Outcome.NOT_RUN:
                raise Halted(self._halt_for(state))
            if state.outcome is not Outcome.TASK:
                return state
            await self._answer(state.body["requests"])
            seconds = state.body["poll_seconds"]
            if not polls_left or seconds > QUICK_POLL_SECONDS:
                break
            await asyncio.sleep(seconds)
        call_id, attempt = self._call.call_id, self._attempt
        await attempt.services.writer.write(
            server_tasks.watch, attempt.lease.operation_id, call_id, self._begun, seconds
        )
        raise Halted(Park([], [Awaited(call_id, "task", self._target.name)]))

    async def _answer(self, requests: dict[str, Any]) -> None:
        attempt, answers = self._attempt, self._attempt.claim.answers
        attempt.secret_watch.look_at_json(requests)
        # A server may list a request for a moment after it has taken the answer.
        requests = {name: each for name, each in requests.items() if name not in self._answered}
        questions = asks.of_task(self._call, self._target, self._task_id, requests)
        if unanswered := [ask for ask in questions.values() if ask.key not in answers]:
            raise Halted(Park(unanswered))
        if not questions:
            return
        await self._authorize()
        await attempt.services.writer.write(calls.begin_reply, attempt.lease, self._call)
        replies = {name: steps.reply_with(answers[ask.key]) for name, ask in questions.items()}
        taken = await self._request("tasks/update", inputResponses=replies)
        if taken.outcome is not Outcome.TASK:  # Only a poll can show that the task is lost.
            raise Halted(self._halt_for(taken))
        self._answered |= replies.keys()

    async def _request(self, method: Method, **params: Any) -> Response:
        attempt = self._attempt
        if attempt.stopped.is_set():
            raise Halted(HandBack())
        if self._server not in attempt.services.config.servers:
            raise Halted(
                Fail(f"The job has a task on {self._server!r}, but the config lacks that server.")
            )
        with attempt.services.servers.use(self._server, attempt.claim.user) as server:
            return await server.about_task(method, self._task_id, params, attempt.may_send)

    def _halt_for(self, failure: Response) -> Park | BackOff | Fail | HandBack:
        if self._attempt.stopped.is_set():
            return HandBack()
        if wanted := failure.body.get("consent"):
            return Park([consents.ask_for(**wanted)])
        cause = self._attempt.services.config.environment.for_record(failure.body["message"])
        message = f"Cannot reach the task of {self._target.name}. {cause}"
        wait = failure.body.get("retry_after_seconds", 0)
        return Fail(message) if wait is None else BackOff(message, wait)
