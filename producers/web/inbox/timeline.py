"""An operation's events, as the entries of its page."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from holdover.producers.event_wording import wording_of
from holdover.producers.web.display import json_text
from holdover.records import Event, EventKind

_LONGEST_DETAIL = 600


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
        if event.kind == EventKind.ASKED:
            request_types[data["question_id"]] = data["request_type"]
        known = {"request_type": request_types.get(data.get("question_id", ""), "")}
        title, detail, tone = _describe(event.kind, known | data)
        if len(detail) > _LONGEST_DETAIL:
            detail = f"{detail[:_LONGEST_DETAIL]}…"
        entry = Entry(event, title, detail, tone)
        if event.kind == EventKind.WORKER_LOST:
            lost = data.get("worker")
        elif event.kind == EventKind.CLAIMED and lost:
            entry, lost = replace(entry, detail=f"Took over from {lost}"), None
        elif event.kind == EventKind.CALL_SENT:
            rounds[data["call_id"]] = event.number
        if event.kind == EventKind.CALL_PROGRESS:
            found[data["call_id"], rounds.get(data["call_id"])] = entry
        else:
            found[event.number] = entry
    return list(found.values())


def _describe(kind: str, data: dict[str, Any]) -> tuple[str, str, str]:
    if wording := wording_of(kind, data, json_text):
        return wording.title, wording.detail, wording.tone
    return kind.replace("_", " ").capitalize(), str(data.get("message") or ""), ""
