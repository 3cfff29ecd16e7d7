"""The words for each kind of event, in the terminal and in the inbox."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from holdover.producers import wait_wording
from holdover.producers.answers import labels
from holdover.records import EventKind, Wait, who

Tone = Literal["", "attempt", "good", "wait", "bad"]

_OUTCOMES: dict[str, tuple[str, Tone]] = {
    "result": ("returned", "good"),
    "input_required": ("needs an answer", ""),
    "refused": ("was refused by its server", "bad"),
    "state_rejected": ("was forgotten by its server", "wait"),
    "interrupted": ("paused at a question or wait inside it", ""),
    "task": ("runs as a task on its server", ""),
    "not_run": ("was not run", "wait"),
}


@dataclass(frozen=True)
class Wording:
    """An event in words. A terminal prints `line` after the event's kind, and a page the rest."""

    line: str
    title: str
    detail: str = ""
    tone: Tone = ""


def wording_of(kind: str, data: Mapping[str, Any], as_json: Callable[[Any], str]) -> Wording | None:
    """Describes an event. Returns None for one of another release that this one cannot read."""
    by = who(data.get("user"), data.get("by"))
    message = str(data.get("message") or "")
    then_message = f": {message}" if message else ""
    request_type = data.get("request_type", "")
    match kind, data:
        case EventKind.SUBMITTED, {"agent": agent}:
            return Wording(f"to {agent}, by {by}", f"Submitted by {by}")
        case EventKind.CLAIMED, {"worker": worker, "attempt": attempt}:
            line = f"attempt {attempt}, on {worker}"
            return Wording(line, f"Attempt {attempt} on {worker}", tone="attempt")
        case EventKind.MODEL_CALLED, {"input_tokens": read, "output_tokens": written}:
            tokens = f"{read:,} tokens in, {written:,} out" if read or written else ""
            return Wording(tokens or "it replied", "The model replied", tokens)
        case EventKind.CALL_SENT, {"tool": tool, "round": 1}:
            return Wording(tool, f"Called {tool}")
        case EventKind.CALL_SENT, {"tool": tool, "round": number}:
            return Wording(f"{tool}, round {number}", f"Called {tool}", f"Round {number}")
        case EventKind.CALL_PROGRESS, {"tool": tool, "progress": done}:
            total = f" of {data['total']:,.10g}" if data.get("total") else ""
            title = f"{tool}: {done:,.10g}{total}"
            return Wording(title + then_message, title, message)
        case EventKind.CALL_RETURNED, {"tool": tool, "outcome": outcome}:
            name = outcome.replace("_", " ")
            words, tone = _OUTCOMES.get(outcome, ("has an unknown outcome", "wait"))
            if data.get("is_error"):
                name, words, tone = "an error", "returned an error", "bad"
            late = ", from an attempt that had ended" if data.get("late") else ""
            line = f"{tool}: {name}{late}{then_message}"
            return Wording(line, f"{tool} {words}{late}", message, tone)
        case EventKind.CALL_RECONCILED, {"tool": tool}:
            line = f"{tool}: its reconciler found that it had happened"
            return Wording(line, f"{tool} had happened", "Its reconciler found that out", "good")
        case EventKind.CALL_ABANDONED, {"tool": tool}:
            why = "begun, but a person declined to continue"
            return Wording(f"{tool}: {why}", f"{tool} was given up", f"It had {why}", "wait")
        case EventKind.CALL_DOUBTED, {"tool": tool}:
            why = "The ledger was restored from a backup, which may lack this call"
            title = f"{tool} may have been called before"
            return Wording(f"{title}. {why}", title, why, "wait")
        case EventKind.CALL_INHERITED, {"tool": tool, "source": source}:
            why = f"{source} has made this call, so it is not sent again"
            return Wording(f"{tool}: {why}", f"{tool} had been called", why, "good")
        case EventKind.FORKED, {"step": step} if "into" in data or "source" in data:
            way = f"into {data['into']}" if "into" in data else f"from {data['source']}"
            where = f"before step {step}, by {by}"
            return Wording(f"{way}, {where}", f"Forked {way}", where[0].upper() + where[1:])
        case EventKind.CANCELLED, {"replaced_by": other}:
            why = f"{other} takes its place"
            return Wording(f"by {by}: {why}", f"Cancelled by {by}", why)
        case EventKind.SESSION_REPLACED, {"server": server}:
            why = "Any state that earlier calls left in the old session is gone"
            return Wording(f"with {server}. {why}", f"A new session with {server}", why, "wait")
        case EventKind.ANSWER_SENT, {"tool": tool}:
            return Wording(f"to {tool}", f"Sent the answer to {tool}")
        case EventKind.ASKED, {"question_id": question}:
            title = f"Asked: {labels.kind(request_type).lower()}"
            return Wording(f"{question} ({request_type}): {message}", title, message, "wait")
        case EventKind.PARKED, _:
            line = "waits for an answer, and holds no worker"
            return Wording(line, "Parked", "It holds no worker while it waits")
        case EventKind.ANSWERED, {"question_id": question, "action": action}:
            content = as_json(data["content"]) if data.get("content") else ""
            line = f"{question}, by {by}: {action} {content}".rstrip()
            title = f"Answered by {by}: {labels.choice(request_type, action).label}"
            return Wording(line, title, content, "good")
        case EventKind.RESUMED, _:
            return Wording("no question is open, so it is queued again", "Queued again")
        case EventKind.SUSPENDED, _:
            waits = [Wait(each["kind"], each["name"]) for each in data.get("waiting_for") or ()]
            what = f" for {wait_wording.in_short(waits)}" if waits else ""
            detail = "It holds no worker meanwhile"
            return Wording(f"waits{what}, and holds no worker", f"Waiting{what}", detail)
        case EventKind.WOKEN, _:
            return Wording("it is queued again", "Queued again")
        case EventKind.WAIT_ENDED, {"wait": wait}:
            words = wait_wording.ending_of(wait, data.get("name"), bool(data.get("timed_out")))
            return Wording(words[0].lower() + words[1:], words)
        case EventKind.SIGNALLED, {"name": name}:
            return Wording(f"{name}, by {by}", f"The signal {name} came", f"From {by}", "good")
        case EventKind.CHILD_STARTED, {"child": child, "agent": agent}:
            return Wording(f"{child}, of {agent}", f"Started {agent}", child)
        case EventKind.CANCELLED, {"with_parent": parent}:
            return Wording(f"with its parent {parent}", "Cancelled with its parent", parent)
        case EventKind.QUESTION_EXPIRED, {"question_id": question}:
            line = f"{question} was not answered in time"
            return Wording(line, "The question expired", tone="wait")
        case EventKind.QUESTION_WITHDRAWN, {"question_id": question}:
            words = "needs no answer any more"
            return Wording(f"{question} {words}", f"The question {words}")
        case EventKind.BACKED_OFF, {"seconds": seconds}:
            line = f"tries again in {seconds:g} s: {message}"
            return Wording(line, f"Trying again in {seconds:.3g} s", message, "wait")
        case EventKind.HANDED_BACK, _:
            words = "queued again for any worker"
            return Wording(words, "Handed back", words.capitalize())
        case EventKind.WORKER_LOST, {"worker": worker, "attempt": attempt}:
            title = f"{worker} was lost"
            line = f"{title} in attempt {attempt}, so it is queued again"
            return Wording(line, title, "Queued again for any worker", "bad")
        case EventKind.RESTORED, _:
            line = "from a backup in which it was running, so it is queued again"
            return Wording(line, "Restored from a backup", "Queued again for any worker", "wait")
        case EventKind.RETRIED | EventKind.CANCELLED, _:
            return Wording(f"by {by}", f"{kind.capitalize()} by {by}")
        case EventKind.PRUNED, {"status": status}:
            line = f"it had ended as {status}. Its input, outcome and history were deleted"
            return Wording(line, "Pruned", "The history before this was deleted")
        case EventKind.COMPLETED, _:
            return Wording("the agent reached its end", "Completed", tone="good")
        case EventKind.FAILED | EventKind.EXPIRED, _:
            return Wording(message, kind.capitalize(), message, "bad")
    return None
