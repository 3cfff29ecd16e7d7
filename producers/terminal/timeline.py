"""An operation's events, one line each."""

from collections.abc import Iterable
from typing import Any

from holdover.producers.terminal.output import STATUS_COLOURS, Styled, say
from holdover.producers.terminal.text import as_json, shortened
from holdover.records import Event, who

_LONGEST_DETAIL = 300
_COLOURS = STATUS_COLOURS | {
    "asked": "yellow",
    "parked": "yellow",
    "answered": "green",
    "backed_off": "yellow",
    "worker_lost": "red",
}


class Timeline:
    """Prints events as they come, with the date above the first of each day."""

    def __init__(self, *, err: bool = False) -> None:
        self._err = err
        self._day = ""

    def add(self, event: Event) -> None:
        at = event.at.astimezone()
        if (day := f"{at:%Y-%m-%d %Z}") != self._day:
            self._day = day
            say(Styled(day, dim=True), err=self._err)
        say(
            Styled(f"{at:%H:%M:%S}.{at.microsecond // 1000:03}  ", dim=True),
            Styled(f"{event.kind:<15}", _COLOURS.get(event.kind)),
            f" {describe(event)}",
            err=self._err,
        )


def print_timeline(events: Iterable[Event]) -> None:
    timeline = Timeline()
    for event in events:
        timeline.add(event)


def describe(event: Event) -> str:
    """What happened, in a few words. An event of another release shows its data."""
    return shortened(_detail(event.kind, event.data), _LONGEST_DETAIL)


def _detail(kind: str, data: dict[str, Any]) -> str:
    actor = who(data.get("user"), data.get("by"))
    match kind, data:
        case "submitted", {"agent": agent}:
            return f"to {agent}, by {actor}"
        case "claimed", {"worker": worker, "attempt": attempt}:
            return f"attempt {attempt}, on {worker}"
        case "model_called", {"input_tokens": read, "output_tokens": written}:
            return f"{read:,} tokens in, {written:,} out" if read or written else "it replied"
        case "call_sent", {"tool": tool, "round": number}:
            return f"{tool}" if number == 1 else f"{tool}, round {number}"
        case "call_progress", {"tool": tool, "progress": done}:
            total = f" of {data['total']:,.10g}" if data.get("total") else ""
            message = f": {data['message']}" if data.get("message") else ""
            return f"{tool}: {done:,.10g}{total}{message}"
        case "call_returned", {"tool": tool, "outcome": outcome}:
            return f"{tool}: {_outcome(outcome, data)}"
        case "call_reconciled", {"tool": tool}:
            return f"{tool}: its reconciler found that it had happened"
        case "call_abandoned", {"tool": tool}:
            return f"{tool}: begun, but a person declined to go on"
        case "answer_sent", {"tool": tool}:
            return f"to {tool}"
        case "asked", {"question_id": question, "request_type": request, "message": message}:
            return f"{question} ({request}): {message}"
        case "parked", _:
            return "waits for an answer, on no worker"
        case "answered", {"question_id": question, "action": action}:
            content = f" {as_json(data['content'])}" if data.get("content") else ""
            return f"{question}, by {actor}: {action}{content}"
        case "resumed", _:
            return "no question is open, so it is queued again"
        case "question_expired", {"question_id": question}:
            return f"{question} was not answered in time"
        case "question_withdrawn", {"question_id": question}:
            return f"{question} needs no answer any more"
        case "backed_off", {"seconds": seconds, "message": message}:
            return f"tries again in {seconds:g} s: {message}"
        case "handed_back", _:
            return "queued again for any worker"
        case "worker_lost", {"worker": worker, "attempt": attempt}:
            return f"{worker} was lost in attempt {attempt}, so it is queued again"
        case "retried" | "cancelled", _:
            return f"by {actor}"
        case "pruned", {"status": status}:
            return f"it had ended as {status}. Its input, outcome and history were deleted"
        case "completed", _:
            return "the agent reached its end"
        case "failed" | "expired", {"message": message}:
            return str(message)
    return " ".join(f"{key}={as_json(value)}" for key, value in data.items())


def _outcome(outcome: str, data: dict[str, Any]) -> str:
    words = "an error" if data.get("is_error") else outcome.replace("_", " ")
    late = ", from an attempt that had ended" if data.get("late") else ""
    message = f": {data['message']}" if data.get("message") else ""
    return f"{words}{late}{message}"
