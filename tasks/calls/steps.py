"""Picks a call's next step from what is known about it. The driver takes that step."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from holdover.ledger.calls.records import CallRecord, Outcome, Response, Round, Safety, text_result
from holdover.ledger.fleet.restores import Restore
from holdover.ledger.questions.asks import Answer, Ask
from holdover.tasks.calls import asks
from holdover.tasks.calls.content import to_text
from holdover.tasks.calls.rounds import ERROR_CODE
from holdover.tasks.calls.target import Target
from holdover.tasks.endings.failures import THEN_RETRY
from holdover.tasks.endings.kinds import BackOff, Fail, Halt, Park

MOST_RESTARTS = 3
MOST_ROUNDS = 1000
KEYS_ARE_TRUSTED_FOR = timedelta(days=1)
_INVALID_PARAMS = -32602
_STATE_IN_A_RESULT = re.compile(r"request[ _-]?state", re.IGNORECASE)
_STATE_IN_AN_ERROR = re.compile(r"state\b|expired|stale", re.IGNORECASE)


@dataclass(frozen=True)
class Facts:
    target: Target
    answers: Mapping[str, Answer]
    now: datetime
    token: int
    resumed_token: int
    approvals_last_for: timedelta
    # An accepted review of the identical call in the graph, which no other call has used.
    review: Answer | None = None
    was_cut_off_inside: bool = False
    has_doubtful_twin: bool = False
    is_approval_forced: bool = False
    # What an approver must know of steps that a fork has abandoned. If set, approval is needed.
    caution: str = ""
    # Set if the job may have made calls that this restore from a backup has erased.
    restore: Restore | None = None


@dataclass(frozen=True)
class Start:
    """Send the call for the first time."""

    arguments: dict[str, Any]


@dataclass(frozen=True)
class Continue:
    """Send another round. An empty request starts the call again."""

    request: dict[str, Any] = field(default_factory=dict)
    pause_seconds: float = 0


@dataclass(frozen=True)
class Poll:
    """Poll the task that this round has begun."""

    begun: Round


@dataclass(frozen=True)
class Repeat:
    """Send this round again, if the tool is still safe to repeat."""

    doubted: Round


@dataclass(frozen=True)
class Reconcile:
    """Ask the tool's reconciler about this round, and a person if it cannot tell."""

    doubted: Round


@dataclass(frozen=True)
class PresumeSent:
    """Record this step as taken, with an unknown outcome: a restore may have erased it."""

    step: Start | Continue
    restore_id: str


@dataclass(frozen=True)
class Finish:
    result: dict[str, Any]


Step = Start | Continue | Poll | Repeat | Reconcile | PresumeSent | Finish | Halt


def next_step(call: CallRecord, facts: Facts) -> Step:
    step = _by_the_record(call, facts)
    return _after_restore(call, step, facts, facts.restore.restore_id) if facts.restore else step


def _after_restore(call: CallRecord, step: Step, facts: Facts, restore_id: str) -> Step:
    """Doubts each remaining call of the job once, as nobody knows how far the job had got."""
    if any((each.response or {}).get("restore_id") == restore_id for each in call.rounds):
        return step
    safety = facts.target.safety
    match step:
        # An idempotency key is no help here. If the job made this call before, it had another ID
        # then.
        case Start() if not safety.repeatable:
            return PresumeSent(step, restore_id)
        case Continue() if not is_safe_to_repeat(call, safety, facts.now):
            return PresumeSent(step, restore_id)
        # Even if the doubted round had no effect, a repeat that the restore has erased may have had
        # one.
        case Reconcile(doubted):
            return PresumeSent(Continue(doubted.request), restore_id)
    return step


def _by_the_record(call: CallRecord, facts: Facts) -> Step:
    if call.result is not None:
        return Finish(call.result)
    if not call.delivered:
        return _before_sending(call, facts)
    last = call.delivered[-1]
    if last.outcome is Outcome.INPUT_REQUIRED:
        return _after_questions(call, last, facts)
    if last.outcome is Outcome.TASK:
        return Poll(last)
    if last.outcome is Outcome.STATE_REJECTED:
        return _start_again(call, last, facts)
    if last.outcome is Outcome.INTERRUPTED or facts.was_cut_off_inside:
        return Continue()
    if last.outcome is Outcome.SET_ASIDE:
        return _after_error(call, last, facts)
    return _after_unknown(call, last, facts)


def is_safe_to_repeat(call: CallRecord, now: Safety, at: datetime) -> bool:
    """Whether a repeat is safe. It must have been so when the call was first sent, and still be."""
    then = call.safety
    has_key = then.idempotency_argument is not None
    same_key = has_key and then.idempotency_argument == now.idempotency_argument
    key_is_fresh = at - call.delivered[0].sent_at < KEYS_ARE_TRUSTED_FOR
    return (then.repeatable and now.repeatable) or (same_key and key_is_fresh)


def permitted(doubted: Round) -> dict[str, Any]:
    """The request to send again, once a reconciler or a person says that it had no effect."""
    return doubted.request | {"permit": str(doubted.number)}


def of_repeat(call: CallRecord, response: Response) -> Response:
    """Turns the refusal of a repeat into an unknown outcome, as the first request may have run."""
    if call.safety.read_only:
        return response
    if response.outcome is Outcome.REFUSED or ERROR_CODE in response.body:
        message = f"It got no response, and was sent again. {to_text(response.body)}"
        return Response(Outcome.REPORTED_UNKNOWN, {"message": message})
    return response


def of_old_state(call: CallRecord, response: Response) -> Response:
    """Takes an error for a rejected state, if it looks like one and the state is an old one.

    The protocol has no error for expired state, so the tool may also have run and failed.
    """
    last = call.rounds[-1]
    if last.request.get("state") is None or not response.body.get("isError"):
        return response
    issued = [each for each in call.rounds if each.outcome is Outcome.INPUT_REQUIRED]
    if not issued or issued[-1].token == last.token:
        return response
    code, text = response.body.get(ERROR_CODE), to_text(response.body)
    suspect = _STATE_IN_A_RESULT if code is None else _STATE_IN_AN_ERROR
    if code == _INVALID_PARAMS or suspect.search(text):
        return Response(Outcome.STATE_REJECTED, {"message": text})
    return response


def reply_with(answer: Answer) -> dict[str, Any]:
    """An answer in the form of MCP's ElicitResult."""
    fills_a_form = answer.action == "accept" and answer.ask.request_type == "form"
    return {"action": answer.action} | ({"content": answer.content} if fills_a_form else {})


def _before_sending(call: CallRecord, facts: Facts) -> Step:
    target, review = facts.target, facts.review
    after_failure = facts.has_doubtful_twin and not target.harmless_by_hints
    # An answer holds even if the config has since stopped asking for one.
    answer = facts.answers.get(asks.approval_key(call))
    if answer and answer.action != "accept":
        return _declined(target, answer, _not_run(facts))
    if answer and not _has_lapsed(answer, facts):
        return Start(answer.ask.arguments | answer.content)
    lapsed = answer or (review if review and _has_lapsed(review, facts) else None)
    is_reviewed = review is not None and review.ask.approvers == target.policy.approvers
    is_unapproved = target.policy.needs_approval and not is_reviewed
    if lapsed or is_unapproved or after_failure or facts.caution or facts.is_approval_forced:
        ask = asks.approval(
            call, target, after_failure=after_failure, lapsed=lapsed, caution=facts.caution
        )
        return Park([ask])
    return Start(call.arguments)


def _after_error(call: CallRecord, last: Round, facts: Facts) -> Step:
    if is_safe_to_repeat(call, facts.target.safety, facts.now):
        return Continue()
    return _if_approved(asks.rerun(call, facts.target, last), facts, "It was not run again.")


def _if_approved(ask: Ask, facts: Facts, if_declined: str) -> Step:
    answer = facts.answers.get(ask.key)
    if answer and answer.action != "accept":
        return _declined(facts.target, answer, if_declined)
    return Continue() if answer and not _has_lapsed(answer, facts) else Park([ask])


def _has_lapsed(approval: Answer, facts: Facts) -> bool:
    return facts.now - approval.answered_at > facts.approvals_last_for


def _after_questions(call: CallRecord, last: Round, facts: Facts) -> Step:
    response = last.response or {}
    questions, asked = asks.elicitations(
        call, facts.target, response["asked"], response["requests"]
    )
    if unanswered := [ask for ask in questions.values() if ask.key not in facts.answers]:
        return Park(unanswered)
    answers = {name: facts.answers[ask.key] for name, ask in questions.items()}
    if response.get("takes_no_reply"):
        for answer in answers.values():
            if answer.action != "accept":
                return _declined(facts.target, answer, _not_run(facts))
    if response.get("dropped"):
        return _start_again(call, last, facts)
    rounds = len(_since_last_answer(call, facts))
    if rounds >= MOST_ROUNDS:
        return Fail(f"{call.name} has not finished in {MOST_ROUNDS} rounds. {THEN_RETRY}")
    request = {
        "state": response["state"],
        "responses": {name: reply_with(answer) for name, answer in answers.items()} or None,
        "asked": asked,
    }
    return Continue(request, pause_seconds=0 if questions else min(0.05 * rounds, 5))


def _start_again(call: CallRecord, last: Round, facts: Facts) -> Step:
    restarts = [each for each in _since_last_answer(call, facts) if not each.request]
    if len(restarts) >= MOST_RESTARTS:
        return Fail(
            f"{call.name} was started again {MOST_RESTARTS} times, and its server forgot it each "
            f"time. If the server has replicas, give them the same requestState keys. {THEN_RETRY}"
        )
    may_have_run = "message" in (last.response or {})
    if may_have_run and not is_safe_to_repeat(call, facts.target.safety, facts.now):
        ask = asks.restart(call, facts.target, last)
        return _if_approved(ask, facts, "It failed, and may have had its effect all the same.")
    if facts.target.policy.repeatable is False:
        ask = asks.restart(call, facts.target, last)
        return _if_approved(ask, facts, "It was begun, but not finished.")
    return Continue()


def _after_unknown(call: CallRecord, last: Round, facts: Facts) -> Step:
    if answer := facts.answers.get(asks.reconcile(call, facts.target, last).key):
        if answer.action == "retry":
            return Continue(permitted(last))
        return Fail(
            f"The outcome of {call.name} is unknown, and a person chose to fail the job. "
            "`holdover retry` asks again."
        )
    reported = last.outcome in (Outcome.REPORTED_UNKNOWN, Outcome.FORGOTTEN)
    if reported or not is_safe_to_repeat(call, facts.target.safety, facts.now):
        return Reconcile(last)
    if last.token == facts.token:
        # The request failed in this attempt, so wait before repeating it.
        return BackOff(f"{call.name}: {(last.response or {}).get('message')}")
    return Repeat(last)


def _since_last_answer(call: CallRecord, facts: Facts) -> list[Round]:
    return [each for each in call.delivered if each.token > facts.resumed_token]


def _not_run(facts: Facts) -> str:
    if facts.restore:
        return "It was not run now, but may have run before a backup was restored."
    return "It was not run."


def _declined(target: Target, answer: Answer, consequence: str) -> Finish:
    reason = f" Their reason: {answer.content['reason']}" if answer.content.get("reason") else ""
    text = f"A person declined this call of {target.name}. {consequence}{reason}"
    return Finish(text_result(text, is_error=True))
