"""An operation's events, as the entries of its page."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from holdover.producers.web.display import json_text
from holdover.producers.web.inbox import wording
from holdover.records import Event, who

_LONGEST_DETAIL = 600
_OUTCOMES = {
    "result": ("returned", "good"),
    "input_required": ("needs an answer", ""),
    "refused": ("was refused by its server", "bad"),
    "state_rejected": ("was forgotten by its server", "wait"),
    "not_run": ("was not run", "wait"),
}


@dataclass(frozen=True)
class Entry:
    event: Event
    title: str
    detail: str
    tone: str


def entries(events: Iterable[Event]) -> list[Entry]:
    """Of a round's reports of progress only the last is shown, in the place of the first."""
    found: dict[object, Entry] = {}
    request_types: dict[str, str] = {}
    rounds: dict[str, int] = {}
    lost = None
    for event in events:
        data = event.data
        if event.kind == "asked":
            request_types[data["question_id"]] = data["request_type"]
        known = {"request_type": request_types.get(data.get("question_id", ""), "")}
        title, detail, tone = _describe(event.kind, known | data)
        if len(detail) > _LONGEST_DETAIL:
            detail = f"{detail[:_LONGEST_DETAIL]}…"
        entry = Entry(event, title, detail, tone)
        if event.kind == "worker_lost":
            lost = data.get("worker")
        elif event.kind == "claimed" and lost:
            entry, lost = replace(entry, detail=f"Took over from {lost}"), None
        elif event.kind == "call_sent":
            rounds[data["call_id"]] = event.number
        if event.kind == "call_progress":
            found[data["call_id"], rounds.get(data["call_id"])] = entry
        else:
            found[event.number] = entry
    return list(found.values())


def _describe(kind: str, data: dict[str, Any]) -> tuple[str, str, str]:
    by, message = who(data.get("user"), data.get("by")), str(data.get("message") or "")
    match kind, data:
        case "submitted", _:
            return f"Submitted by {by}", "", ""
        case "claimed", {"worker": worker, "attempt": attempt}:
            return f"Attempt {attempt} on {worker}", "", "attempt"
        case "model_called", {"input_tokens": read, "output_tokens": written}:
            tokens = f"{read:,} tokens in, {written:,} out" if read or written else ""
            return "The model replied", tokens, ""
        case "call_sent", {"tool": tool, "round": number}:
            return f"Called {tool}", f"Round {number}" if number > 1 else "", ""
        case "call_progress", {"tool": tool, "progress": done}:
            total = f" of {data['total']:,.10g}" if data.get("total") else ""
            return f"{tool}: {done:,.10g}{total}", message, ""
        case "call_returned", {"tool": tool, "outcome": outcome}:
            words, tone = _OUTCOMES.get(outcome, ("has an unknown outcome", "wait"))
            if data.get("is_error"):
                words, tone = "returned an error", "bad"
            late = ", from an attempt that had ended" if data.get("late") else ""
            return f"{tool} {words}{late}", message, tone
        case "call_reconciled", {"tool": tool}:
            return f"{tool} had happened", "Its reconciler found that out", "good"
        case "call_abandoned", {"tool": tool}:
            return f"{tool} was given up", "It had begun, but a person declined to go on", "wait"
        case "answer_sent", {"tool": tool}:
            return f"Sent the answer to {tool}", "", ""
        case "asked", _:
            return f"Asked: {wording.kind(data['request_type']).lower()}", message, "wait"
        case "parked", _:
            return "Parked", "It holds no worker while it waits", ""
        case "answered", {"action": action}:
            content = json_text(data["content"]) if data.get("content") else ""
            label = wording.choice(data["request_type"], action).label
            return f"Answered by {by}: {label}", content, "good"
        case "resumed", _:
            return "Queued again", "", ""
        case "question_expired", _:
            return "The question expired", "", "wait"
        case "question_withdrawn", _:
            return "The question needs no answer any more", "", ""
        case "backed_off", {"seconds": seconds}:
            return f"Trying again in {seconds:.3g} s", message, "wait"
        case "handed_back", _:
            return "Handed back", "Queued again for any worker", ""
        case "worker_lost", {"worker": worker}:
            return f"{worker} was lost", "Queued again for any worker", "bad"
        case "retried" | "cancelled", _:
            return f"{kind.capitalize()} by {by}", "", ""
        case "pruned", _:
            return "Pruned", "The history before this was deleted", ""
        case "completed", _:
            return "Completed", "", "good"
        case "failed" | "expired", _:
            return kind.capitalize(), message, "bad"
    return kind.replace("_", " ").capitalize(), message, ""
