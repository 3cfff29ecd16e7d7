"""Records tool calls: the intent before each request, and the response after it."""

from dataclasses import replace
from typing import Any

from sqlalchemy import select

from holdover.ledger.calls import recorded, server_tasks
from holdover.ledger.calls.records import (
    ANSWERS_TOOL_CALL,
    IN_DOUBT,
    CallRecord,
    Origin,
    Outcome,
    Response,
    Round,
)
from holdover.ledger.hold import Hold
from holdover.ledger.questions import asking
from holdover.ledger.questions.asks import Ask, reconcile_key
from holdover.ledger.retention import holds
from holdover.ledger.sql.tables import calls, inputs, rounds
from holdover.ledger.sql.transaction import Lease, LeaseLost, Locked, Transaction
from holdover.records import EventKind


def begin_round(
    tx: Transaction, lease: Lease, seen: CallRecord, request: dict[str, Any], timeout_seconds: float
) -> tuple[CallRecord, bool]:
    """Record the intent to send, and return the call and True.

    If the call has changed since it was `seen`, record nothing, and return it as it is now with
    False.
    """
    operation = tx.fence(lease)
    if (current := _refresh(tx, seen)) != seen:
        return current, False
    intent = Round(len(seen.rounds) + 1, lease.token, tx.now, tx.after(timeout_seconds), request)
    tx.record(
        operation, EventKind.CALL_SENT, call_id=seen.call_id, tool=seen.name, round=intent.number
    )
    return _add_round(tx, lease, seen, intent), True


def presume_sent(
    tx: Transaction, lease: Lease, seen: CallRecord, request: dict[str, Any], restore_id: str
) -> CallRecord:
    """Record a round that a restore may have erased. It is then in doubt like any other."""
    operation = tx.fence(lease)
    if (current := _refresh(tx, seen)) != seen:
        return current
    number, about = len(seen.rounds) + 1, {"restore_id": restore_id}
    forgotten = Round(number, lease.token, tx.now, tx.now, request, Outcome.FORGOTTEN, about)
    tx.record(operation, EventKind.CALL_DOUBTED, call_id=seen.call_id, tool=seen.name)
    return _add_round(tx, lease, seen, forgotten)


def inherit(
    tx: Transaction, lease: Lease, new: CallRecord, owner: str, earlier_id: str
) -> CallRecord:
    """Copy the state of `owner`'s abandoned call to a fork's new call."""
    operation, earlier = tx.fence(lease), recorded.get(tx, earlier_id)
    origin = earlier.origin or Origin(owner, earlier_id)
    # The token is 0, as no attempt of the fork has sent these rounds.
    sent = tuple(replace(each, token=0) for each in earlier.rounds)
    call = replace(
        new, arguments=earlier.arguments, safety=earlier.safety, rounds=sent, origin=origin
    )
    _insert(tx, lease, call, origin_operation_id=origin.operation_id, origin_call_id=origin.call_id)
    for each in sent:
        tx.insert(rounds, call_id=call.call_id, **vars(each))
    about = {"call_id": call.call_id, "tool": call.name, "source": origin.operation_id}
    about["sent_as"] = origin.call_id
    tx.record(operation, EventKind.CALL_INHERITED, **about)
    if earlier.result is None:
        return call
    return recorded.store_result(tx, operation, call, _for_a_fork(earlier, earlier.result))


def _for_a_fork(call: CallRecord, result: dict[str, Any]) -> dict[str, Any]:
    return {ANSWERS_TOOL_CALL: call.place.tool_call_id} | result


def _insert(tx: Transaction, lease: Lease, call: CallRecord, **others: str) -> None:
    tx.insert(
        calls,
        on_conflict="replace",
        call_id=call.call_id,
        operation_id=lease.operation_id,
        place=vars(call.place),
        name=call.name,
        arguments=call.arguments,
        safety=vars(call.safety),
        **others,
    )


def _add_round(tx: Transaction, lease: Lease, seen: CallRecord, new: Round) -> CallRecord:
    if not seen.delivered:  # Until a request has left, the arguments can still be edited.
        _insert(tx, lease, seen)
    tx.insert(rounds, call_id=seen.call_id, **vars(new))
    return replace(seen, rounds=(*seen.rounds, new))


def begin_reply(tx: Transaction, lease: Lease, call: CallRecord) -> None:
    """Record the intent to reply to a question that is asked while a request is live."""
    tx.record(tx.fence(lease), EventKind.ANSWER_SENT, call_id=call.call_id, tool=call.name)


def record_progress(tx: Transaction, lease: Lease, report: dict[str, Any]) -> None:
    """Add a tool's progress report to the history.

    It does not count as the job's progress, since a tool may report for ever.
    """
    tx.record(tx.fence(lease), EventKind.CALL_PROGRESS, **report)


def record_new_session(tx: Transaction, lease: Lease, server: str) -> None:
    """Record that the session in which the job made its earlier calls to this server is gone."""
    tx.record(tx.fence(lease), EventKind.SESSION_REPLACED, server=server)


def end_round(tx: Transaction, lease: Lease, seen: CallRecord, response: Response) -> CallRecord:
    """Record the response to the last round of `seen`. It is a fact, so it needs no live lease."""
    operation = tx.operation(lease.operation_id)
    # A deleted thread's operation keeps its calls of unknown outcome, which may still get one.
    if operation.pruned_at and operation.pruning_waits_for != Hold.UNKNOWN_CALLS:
        raise LeaseLost(lease.operation_id)
    late = not operation.is_under(lease)
    number = len(seen.rounds)
    is_only_sender = not late and number == 1 and seen.rounds[0].token == lease.token
    call = seen if is_only_sender else recorded.find(tx, seen.call_id)
    # A restore may have erased this round, and another may have its number by now.
    if call is None or not _has_round(call, seen.rounds[-1]):
        raise LeaseLost(lease.operation_id)
    if late:
        _tell_forks(tx, call, seen.rounds[-1], response)
    return _end_round(tx, operation, call, number, response, late)


def end_task(tx: Transaction, lease: Lease, call_id: str, number: int, end: Response) -> CallRecord:
    """Record how a round's task has ended. If the lease is lost, the next poll finds the ending."""
    operation, call = tx.fence(lease), recorded.get(tx, call_id)
    server_tasks.forget(tx, call_id, number)
    return _store_response(tx, operation, call, number, end, late=False)


def _tell_forks(tx: Transaction, call: CallRecord, sent: Round, response: Response) -> None:
    """Give a late response to the forks that inherited the call while its request was under way."""
    heirs = select(calls.c.operation_id, calls.c.call_id).where(
        calls.c.origin_call_id == call.sent_as, calls.c.call_id != call.call_id
    )
    if response.outcome is Outcome.RESULT:
        response = replace(response, body=_for_a_fork(call, response.body))
    for operation_id, call_id in tx.execute(heirs).all():
        operation, heir = tx.operation(operation_id), recorded.find(tx, call_id)
        if heir and _has_round(heir, sent):
            _end_round(tx, operation, heir, sent.number, response, late=True)


def _has_round(call: CallRecord, sent: Round) -> bool:
    return any((each.number, each.sent_at) == (sent.number, sent.sent_at) for each in call.rounds)


def _end_round(
    tx: Transaction,
    operation: Locked,
    call: CallRecord,
    number: int,
    response: Response,
    late: bool,
) -> CallRecord:
    # A pruned operation keeps its mark, for the responses to its other calls.
    if not operation.pruned_at:
        holds.release(tx, operation, Hold.UNKNOWN_CALLS)
    if not call.rounds[number - 1].in_doubt:
        return call
    call = _store_response(tx, operation, call, number, response, late)
    if response.outcome is Outcome.TASK:
        server_tasks.watch(tx, operation.operation_id, call.call_id, call.rounds[number - 1], 0)
    return call


def _store_response(
    tx: Transaction,
    operation: Locked,
    call: CallRecord,
    number: int,
    response: Response,
    late: bool,
) -> CallRecord:
    is_final = response.outcome in (Outcome.RESULT, Outcome.REFUSED)
    # A result is stored once, with the call, unless the call has another already.
    keeps_result = is_final and call.result is None
    changes: dict[str, Any] = {
        "outcome": response.outcome,
        "response": None if keeps_result else response.body,
    }
    tx.update(rounds, call_id=call.call_id, number=number, **changes)
    ended = tuple(replace(r, **changes) if r.number == number else r for r in call.rounds)
    call = replace(call, rounds=ended)
    tx.record(
        operation,
        EventKind.CALL_RETURNED,
        call_id=call.call_id,
        tool=call.name,
        round=number,
        outcome=response.outcome,
        is_error=bool(response.body.get("isError")),
        message=response.body.get("message"),
        late=late,
    )
    if keeps_result:
        call = recorded.store_result(tx, operation, call, response.body)
    if late and response.outcome not in IN_DOUBT:
        settled = range(1, len(call.rounds) + 1) if is_final else [number]
        asking.withdraw(tx, operation, [reconcile_key(call.call_id, n) for n in settled])
    return call


def settle(
    tx: Transaction, lease: Lease, call_id: str, result: dict[str, Any], event: EventKind
) -> CallRecord:
    """Record a result that did not come from the tool, unless the real one has arrived."""
    operation = tx.fence(lease)
    call = recorded.get(tx, call_id)
    if call.result is not None:
        return call
    tx.record(operation, event, call_id=call_id, tool=call.name)
    return recorded.store_result(tx, operation, call, result)


def reopen(tx: Transaction, lease: Lease, call_id: str) -> CallRecord | None:
    """Set aside a call's error or decline, so that it can run again.

    Returns None for a call that was never sent.
    """
    asking.void_declines(tx, tx.fence(lease), call_id)
    call = recorded.find(tx, call_id)
    if call is None or call.result is None:
        return call
    tx.update(calls, call_id=call_id, result=None)
    # After any other outcome, the result was a person's refusal to continue.
    if (last := call.delivered[-1]).outcome in (Outcome.RESULT, Outcome.REFUSED, *IN_DOUBT):
        tx.update(
            rounds,
            call_id=call_id,
            number=last.number,
            outcome=Outcome.SET_ASIDE,
            response=call.result,
        )
    return recorded.get(tx, call_id)


def note_unrecorded(tx: Transaction, operation_id: str) -> None:
    """Note that a tool has run with no record. That is a fact, so it needs no live lease."""
    tx.update(inputs, operation_id=operation_id, has_unrecorded_calls=True)


def has_been_settled(tx: Transaction, ask: Ask) -> bool:
    """Whether `ask` is about an outcome that is known by now."""
    if ask.request_type != "reconcile" or ask.call_id is None:
        return False
    call = recorded.get(tx, ask.call_id)
    doubts = [reconcile_key(call.call_id, each.number) for each in call.rounds if each.in_doubt]
    return call.result is not None or ask.key not in doubts


def _refresh(tx: Transaction, seen: CallRecord) -> CallRecord:
    """Read the call again if a round has no response, as only that changes without the lease."""
    return recorded.get(tx, seen.call_id) if any(r.outcome is None for r in seen.rounds) else seen
