"""The questions that a call puts to people."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from holdover.digest import digest
from holdover.ledger.calls.records import CallRecord, Outcome, Round
from holdover.ledger.questions.asks import Answer, Ask, reconcile_key
from holdover.tasks.calls.content import to_text
from holdover.tasks.calls.target import Target

Elicitation = dict[str, Any]

_LONGEST_QUOTE = 500


def approval_key(call: CallRecord) -> str:
    """The call ID covers the arguments, so other arguments inherit no approval."""
    return f"{call.call_id}/approval"


def approval(
    call: CallRecord,
    target: Target,
    *,
    after_failure: bool,
    lapsed: Answer | None = None,
    caution: str = "",
) -> Ask:
    message = f"Run {target.name}?"
    if lapsed:
        call = replace(call, arguments=lapsed.ask.arguments | lapsed.content)
        message += f" The approval of {lapsed.answered_at:%Y-%m-%d %H:%M} UTC has lapsed."
    if after_failure:
        message = (
            f"Run {target.name} again? An identical call did not report success, "
            "but it may have had its effect all the same."
        )
    return _ask(
        call,
        target,
        key=approval_key(call),
        request_type="approval",
        message=f"{message} {caution}".rstrip(),
        actions=["accept", "decline"],
        schema=target.schema,
        approvers=target.policy.approvers,
    )


def restart(call: CallRecord, target: Target, last: Round) -> Ask:
    why = (
        "The server no longer knows this call, "
        "so the work that it did before its question would be done again."
    )
    if error := (last.response or {}).get("message"):
        why = (
            "The server may have forgotten this call, or the call may have had its effect and then "
            f"failed. The answers so far would be used again. {error[:_LONGEST_QUOTE]}"
        )
    return _ask(
        call,
        target,
        key=f"{call.call_id}/restart/{last.number}",
        request_type="approval",
        message=f"Start {target.name} again? {why}",
        actions=["accept", "decline"],
        approvers=target.policy.approvers,
    )


def rerun(call: CallRecord, target: Target, failed: Round) -> Ask:
    return _ask(
        call,
        target,
        key=f"{call.call_id}/rerun/{failed.number}",
        request_type="approval",
        message=(
            f"Run {target.name} again? Its error failed the job, but it may have had its effect "
            f"all the same. The error: {to_text(failed.response or {})[:_LONGEST_QUOTE]}"
        ),
        actions=["accept", "decline"],
        approvers=target.policy.approvers,
    )


def reconcile(call: CallRecord, target: Target, doubted: Round) -> Ask:
    cause = (doubted.response or {}).get("message", "Its worker was lost before a response came.")
    sent_at = f"{doubted.sent_at:%Y-%m-%d %H:%M:%S} UTC"
    story = f"It was sent at {sent_at} as call {call.sent_as}. {cause}"
    if doubted.outcome is Outcome.FORGOTTEN:
        story = (
            "The ledger was restored from a backup, and the job may have made this call after the "
            "backup was taken. Look for it by the operation's ID and its arguments, as its call ID "
            f"may not have been {call.call_id}."
        )
    return _ask(
        call,
        target,
        key=reconcile_key(call.call_id, doubted.number),
        request_type="reconcile",
        message=f"Did {target.name} have its effect? {story}",
        actions=["done", "retry", "fail"],
        mark_safe="" if target.safety.repeatable else target.mark_safe,
        approvers=target.policy.approvers,
    )


def before_unrecorded(target: Target, arguments: dict[str, Any], restore_id: str) -> Ask:
    """Asks once for the whole job, as each further question would repeat the tools before it."""
    return Ask(
        key=f"{restore_id}/unrecorded",
        request_type="reconcile",
        message=(
            f"Did {target.name} have its effect? The ledger was restored from a backup, and the "
            "job may have run this tool after the backup was taken. It runs where calls are not "
            "recorded, so `retry` lets it and every other such tool of this job run."
        ),
        actions=["retry", "fail"],
        tool=target.name,
        arguments=arguments,
        approvers=target.policy.approvers,
    )


def before_unrecorded_in_fork() -> Ask:
    """Asks once for the whole fork, as each further question would repeat the tools before it."""
    return Ask(
        key="fork/unrecorded",
        request_type="approval",
        message=(
            "Continue with this fork? The steps that it leaves behind may have run tools whose "
            "calls are not recorded, such as on a shared thread. The fork may repeat their effects."
        ),
        actions=["accept", "decline"],
    )


def elicitations(
    call: CallRecord, target: Target, asked_before: str, requests: Mapping[str, Elicitation]
) -> tuple[dict[str, Ask], str]:
    """A round's questions by the server's keys, and the fingerprint of all that it has asked.

    Their own keys come from that fingerprint, as servers make up new keys each time. So a call
    that starts again finds its answers exactly as long as every question so far is identical.
    """
    shown = {
        name: (each.get("message", ""), each.get("requestedSchema") or {}, each.get("url"))
        for name, each in requests.items()
    }
    ranked = sorted(shown, key=lambda name: digest(shown[name]))
    asked = digest(asked_before, [shown[name] for name in ranked]) if shown else asked_before
    asks = {
        name: _ask(
            call,
            target,
            key=f"{call.call_id}/{asked}/{ranked.index(name)}",
            request_type="url" if url else "form",
            message=message,
            actions=["accept", "decline", "cancel"],
            schema=schema,
            url=url,
        )
        for name, (message, schema, url) in shown.items()
    }
    return asks, asked


def of_task(
    call: CallRecord, target: Target, task_id: str, requests: Mapping[str, Elicitation]
) -> dict[str, Ask]:
    """A task's questions, by the server's keys. In a task, a key always means the same question."""
    return {
        name: elicitations(call, target, digest(task_id, name), {name: each})[0][name]
        for name, each in requests.items()
    }


def _ask(call: CallRecord, target: Target, **fields: Any) -> Ask:
    return Ask(tool=target.name, arguments=call.arguments, call_id=call.call_id, **fields)
