"""Takes one call from wherever it stands to its result, or to a halt."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from holdover.hooks import Happened, NotHappened
from holdover.ledger.calls.records import (
    CallRecord,
    Outcome,
    Response,
    Round,
    value_result,
)
from holdover.ledger.execution import calls
from holdover.ledger.questions import consents
from holdover.ledger.questions.asks import Answer
from holdover.ledger.sql.transaction import LeaseLost
from holdover.records import EventKind
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.calls import asks, steps
from holdover.tasks.calls.content import to_text
from holdover.tasks.calls.rounds import ERROR_CODE, Request, Send, protocol_error
from holdover.tasks.calls.target import Target
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.tasks.endings.kinds import BackOff, Fail, Halted, HandBack, Park
from holdover.tasks.endings.results import plain
from holdover.tasks.tools import hooks, pacing
from holdover.tasks.tools.callee import Callee
from holdover.tasks.tools.polling import Polling
from holdover.tasks.tools.progress import Progress
from holdover.telemetry import tracing

_WENT_WELL = (Outcome.RESULT, Outcome.INPUT_REQUIRED, Outcome.TASK, Outcome.INTERRUPTED)


class Driver:
    def __init__(
        self,
        attempt: Attempt,
        target: Target,
        callee: Callee,
        call: CallRecord,
        asked_for: dict[str, Any],
        caution: str,
    ) -> None:
        """If `caution` is not empty, the call needs approval, and the approver sees that text."""
        self._given_caution = caution
        self._attempt = attempt
        self._services = attempt.services
        self._places = attempt.places
        self._target = target
        self._callee = callee
        self._call = call
        self._asked_for = asked_for
        self._is_interrupted = False
        self._progress = Progress(attempt, call.call_id, target.name)
        self._log = attempt.log.bind(tool=target.name, call=call.call_id)

    async def result(self) -> dict[str, Any] | None:
        """The call's result, or None if the tool stopped at something inside it.

        Raises Halted or LeaseLost.
        """
        if self._attempt.inheritance.abandoned.calls and not self._call.rounds:
            await self._inherit()
        await self._reopen_if_wanted()
        while not self._is_interrupted:
            facts = self._facts()
            match steps.next_step(self._call, facts):
                case steps.Finish(result) if self._call.result is None and self._call.delivered:
                    await self._settle(result, EventKind.CALL_ABANDONED)
                case steps.Finish(result):
                    return result
                case steps.Start() as start:
                    await self._send(self._first_request(start, facts.review))
                case steps.PresumeSent(steps.Start() as start, restore_id):
                    await self._presume_sent(self._first_request(start, facts.review), restore_id)
                case steps.PresumeSent(steps.Continue(request), restore_id):
                    await self._presume_sent(request, restore_id)
                case steps.Continue(request, pause_seconds):
                    await asyncio.sleep(pause_seconds)
                    await self._send(request)
                case steps.Poll(begun):
                    await self._poll(begun)
                case steps.Repeat(doubted):
                    safety = await self._callee.current_safety()
                    if steps.is_safe_to_repeat(self._call, safety, self._attempt.now()):
                        await self._send(doubted.request, is_repeat=True)
                    else:
                        await self._reconcile(doubted)
                case steps.Reconcile(doubted):
                    await self._reconcile(doubted)
                case Park() | BackOff() | Fail() | HandBack() as halt:
                    raise Halted(halt)
        return None

    async def _inherit(self) -> None:
        attempt, is_read = self._attempt, self._target.safety.read_only
        if found := attempt.inheritance.take(self._call, is_read, self._callee.can_inherit):
            earlier = found.operation_id, found.call.call_id
            write = self._services.writer.write
            self._remember(await write(calls.inherit, attempt.lease, self._call, *earlier))

    async def _reopen_if_wanted(self) -> None:
        """Sets the result aside for a RetryPolicy's next try, or for a read not stored whole."""
        attempt, call = self._attempt, self._call
        is_retried = call.call_id in self._places.retried
        self._places.retried.discard(call.call_id)
        if call.result is None:
            return
        is_wanted = is_retried or ("is_partial" in call.result and call.safety.read_only)
        if is_wanted and steps.is_safe_to_repeat(call, self._target.safety, attempt.now()):
            reopened = await self._services.writer.write(calls.reopen, attempt.lease, call.call_id)
            self._remember(reopened or call)

    def _facts(self) -> steps.Facts:
        claim, call = self._attempt.claim, self._call
        last = call.delivered[-1] if call.delivered else None
        is_lost = last is not None and last.outcome is None and last.token < claim.lease.token
        return steps.Facts(
            self._target,
            claim.answers,
            self._attempt.now(),
            claim.lease.token,
            claim.resumed_token,
            approvals_last_for=timedelta(seconds=self._attempt.settings.question_ttl_seconds),
            review=None if last else self._review(),
            was_cut_off_inside=is_lost and self._callee.was_cut_off_inside(call),
            has_doubtful_twin=not last and self._places.doubtful_twin(call) is not None,
            is_approval_forced=self._services.fault_points.forces_approval,
            restore=self._attempt.restore,
            caution="" if last else self._caution(),
        )

    def _caution(self) -> str:
        if self._given_caution or self._target.safety.read_only:
            return self._given_caution
        return self._attempt.inheritance.caution(self._call, is_local=self._target.server is None)

    def _review(self) -> Answer | None:
        call = self._call
        for answer in reversed(list(self._attempt.claim.answers.values())):
            ask = answer.ask
            is_review = ask.request_type == "approval" and ask.call_id is None
            if is_review and (ask.tool, answer.action) == (call.name, "accept"):
                is_free = self._places.reviews.get(ask.key, call.call_id) == call.call_id
                if is_free and ask.arguments | answer.content in (call.arguments, self._asked_for):
                    return answer
        return None

    def _first_request(self, start: steps.Start, review: Answer | None) -> dict[str, Any]:
        """The call's first request. It names the review that approved it, which is then used up."""
        self._call = replace(self._call, arguments=start.arguments, safety=self._target.safety)
        if review is None:
            return {}
        self._places.reviews[review.ask.key] = self._call.call_id
        return {"review": review.ask.key}

    def _remember(self, call: CallRecord) -> None:
        self._call = self._places.records[call.call_id] = call

    async def _send(self, request: dict[str, Any], *, is_repeat: bool = False) -> None:
        async with pacing.turn(self._attempt, self._target):
            await hooks.authorize(self._attempt, self._target, *self._for_hooks)
            await self._exchange(request, is_repeat)

    async def _poll(self, begun: Round) -> None:
        attempt, call, write = self._attempt, self._call, self._services.writer.write
        authorize = partial(hooks.authorize, attempt, self._target, *self._for_hooks)
        polling = Polling(attempt, self._target, call, begun, authorize)
        ending = self._redacted(await polling.ending())
        attempt.secret_watch.look_at_json(ending.body)
        self._remember(
            await write(calls.end_task, attempt.lease, call.call_id, begun.number, ending)
        )
        self._log.info("task ended", round=begun.number, outcome=_outcome(ending))

    async def _presume_sent(self, request: dict[str, Any], restore_id: str) -> None:
        # A call that is not allowed must not get a result from its reconciler either.
        await hooks.authorize(self._attempt, self._target, *self._for_hooks)
        write, lease = self._services.writer.write, self._attempt.lease
        self._remember(await write(calls.presume_sent, lease, self._call, request, restore_id))

    async def _exchange(self, request: dict[str, Any], is_repeat: bool) -> None:
        attempt, write = self._attempt, self._services.writer.write
        seconds, fault_points = self._target.policy.timeout_seconds, self._services.fault_points
        async with pacing.connect(attempt, self._target, self._callee) as send:
            if attempt.stopped.is_set():
                raise Halted(HandBack())
            # The deadline is taken first, so that the request is given up no later than the
            # recorded deadline.
            deadline = steady_seconds() + seconds
            attempt.secret_watch.look_at_json(self._call.arguments)
            call, go = await write(calls.begin_round, attempt.lease, self._call, request, seconds)
            self._remember(call)
            if not go:
                return
            fault_points.intended(call)
            conversation = _Conversation(attempt, self._target, call, request.get("asked", ""))
            late: list[asyncio.Future[Response]] = []
            response = await self._observed(
                send,
                Request(
                    arguments=_arguments(call),
                    meta=_meta(self._sender, call),
                    state=request.get("state"),
                    responses=request.get("responses"),
                    timeout_seconds=deadline - steady_seconds(),
                    may_send=lambda: attempt.may_send() and steady_seconds() < deadline,
                    on_send=lambda: fault_points.sent(call),
                    reply=conversation.reply,
                    on_progress=self._progress.report,
                    on_late=late.append,
                ),
            )
            fault_points.responded(call, response)
            if is_repeat:
                response = steps.of_repeat(call, response)
            response = self._redacted(steps.of_old_state(call, response))
            if response.outcome is Outcome.INPUT_REQUIRED:
                response = replace(response, body=response.body | {"asked": conversation.asked})
            attempt.secret_watch.look_at_json(response.body)
            self._remember(await write(calls.end_round, attempt.lease, call, response))
        for coming in late:
            # A late result is attached only now, so that it is recorded after the unknown outcome
            # that it settles.
            coming.add_done_callback(partial(self._record_late, call))
        self._is_interrupted = response.outcome is Outcome.INTERRUPTED
        self._log.info("tool called", round=len(call.rounds), outcome=_outcome(response))
        if response.outcome is Outcome.NOT_RUN and self._call.result is None:
            raise Halted(HandBack() if attempt.stopped.is_set() else self._not_run(response))

    def _redacted(self, response: Response) -> Response:
        for_record, body = self._services.config.environment.for_record, response.body
        if ERROR_CODE in body:
            body = protocol_error(body[ERROR_CODE], for_record(to_text(body)))
        elif response.outcome is not Outcome.RESULT and "message" in body:
            body = body | {"message": for_record(body["message"])}
        return replace(response, body=body)

    def _record_late(self, call: CallRecord, came: asyncio.Future[Response]) -> None:
        if not (came.cancelled() or came.exception()) and came.result().outcome is Outcome.RESULT:
            self._attempt.secret_watch.look_at_json(came.result().body)
            self._services.writer.submit(calls.end_round, self._attempt.lease, call, came.result())

    async def _observed(self, send: Send, request: Request) -> Response:
        target, began = self._target, steady_seconds()
        about: tracing.Attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": target.name,
            "gen_ai.tool.call.id": self._call.call_id,
            "holdover.round": len(self._call.rounds),
        }
        with tracing.Span(f"execute_tool {target.name}", "CLIENT", about).as_current() as span:
            response = await send(request)
            outcome, seconds = _outcome(response), steady_seconds() - began
            went_well = outcome in _WENT_WELL
            span.note({"holdover.outcome": outcome}, error=None if went_well else outcome)
        self._services.metrics.tool_called(self._attempt.claim.agent, target, outcome, seconds)
        return response

    def _not_run(self, response: Response) -> Park | BackOff | Fail:
        if wanted := response.body.get("consent"):
            return Park([consents.ask_for(**wanted)])
        what = f"A repeat of {self._target.name}" if self._call.is_unknown else self._target.name
        message = f"{what} was not run. {response.body['message']}"
        wait = response.body["retry_after_seconds"]
        return Fail(message) if wait is None else BackOff(message, wait)

    @property
    def _sender(self) -> str:
        """The operation that servers know the call from."""
        origin = self._call.origin
        return origin.operation_id if origin else self._attempt.lease.operation_id

    @property
    def _for_hooks(self) -> tuple[str, dict[str, Any]]:
        return self._call.sent_as, _arguments(self._call)

    async def _reconcile(self, doubted: Round) -> None:
        attempt = self._attempt
        wait = (doubted.deadline - attempt.now()).total_seconds()
        match await hooks.reconcile(attempt, self._target, self._sender, *self._for_hooks):
            case Happened(found):
                await self._settle(value_result(plain(found)), EventKind.CALL_RECONCILED)
            case NotHappened() if await self._reconciler_may_miss(doubted):
                raise Halted(Park([asks.reconcile(self._call, self._target, doubted)]))
            case NotHappened() if wait <= 0 and doubted.token < attempt.lease.token:
                await self._send(steps.permitted(doubted))
            case NotHappened():
                message = (
                    f"{self._target.name} has had no effect so far. Its request may be running "
                    "until its timeout has passed, and then the reconciler is asked again."
                )
                raise Halted(BackOff(message, max(wait, 0)))
            case _:
                raise Halted(Park([asks.reconcile(self._call, self._target, doubted)]))

    async def _reconciler_may_miss(self, doubted: Round) -> bool:
        # The reconciler may have looked for a call ID that the forgotten call did not have.
        if doubted.outcome is Outcome.FORGOTTEN:
            return True
        # A task has no timeout, so its effect may be yet to come.
        was_a_task = "was_a_task" in (doubted.response or {})
        return was_a_task or await self._callee.may_outlast_its_timeout()

    async def _settle(self, result: dict[str, Any], event: EventKind) -> None:
        write, lease = self._services.writer.write, self._attempt.lease
        self._remember(await write(calls.settle, lease, self._call.call_id, result, event))


class _Conversation:
    """Follows the questions of one request, replying to those that are asked while it is live."""

    def __init__(self, attempt: Attempt, target: Target, call: CallRecord, asked: str) -> None:
        self._attempt = attempt
        self._target = target
        self._call = call
        self.asked = asked

    async def reply(self, question: dict[str, Any]) -> dict[str, Any] | None:
        attempt = self._attempt
        found, asked = asks.elicitations(self._call, self._target, self.asked, {"": question})
        if (answer := attempt.claim.answers.get(found[""].key)) is None:
            return None
        try:  # A reply lets the effect happen, so it is behind the fence as a request is.
            await attempt.services.writer.write(calls.begin_reply, attempt.lease, self._call)
        except LeaseLost:
            return None
        if not attempt.holds_lease():
            return None
        self.asked = asked
        return steps.reply_with(answer)


def _outcome(response: Response) -> str:
    is_error = response.outcome is Outcome.RESULT and response.body.get("isError")
    return "error" if is_error else str(response.outcome)


def _meta(operation_id: str, call: CallRecord) -> dict[str, Any]:
    meta = {"holdover/operation-id": operation_id, "holdover/call-id": call.sent_as}
    # A server that holds the call as unknown runs it once more for each permit.
    permits = [each.request["permit"] for each in call.rounds if "permit" in each.request]
    return meta | ({"holdover/permit": permits[-1]} if permits else {})


def _arguments(call: CallRecord) -> dict[str, Any]:
    key = call.safety.idempotency_argument
    return call.arguments | ({key: call.sent_as} if key else {})
