"""An operation's events and its transcript, woven into the one list that its page shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from holdover.producers.event_wording import wording_of
from holdover.producers.web.display import json_text
from holdover.records import Entry, Event, EventKind

_LONGEST_DETAIL = 600
_TITLES = {"input": "Input", "reply": "The model replied", "update": "The state changed"}


@dataclass
class Item:
    """An event, an entry of the transcript, or both where they tell of the same thing."""

    key: str
    at: datetime
    title: str
    detail: str = ""
    tone: str = ""
    event: Event | None = None
    entry: Entry | None = None
    # This is set only on the first item of each step.
    step: int | None = None
    # Entries that come between this event and the next.
    followers: list["Item"] = field(default_factory=list)


def items(
    events: Iterable[Event], entries: Sequence[Entry] = (), *, has_more: bool = False
) -> list[Item]:
    told = _of_events(events)
    name = told[0].event.operation_id if told[0].event else ""
    entries = [each for each in entries if each.kind not in ("result", "error", "pruned")]
    # The page says elsewhere what the job still waits for.
    entries = [each for each in entries if (each.kind, each.status) != ("wait", "waiting")]
    # A fork's first steps are another operation's, and so have none of its events.
    found = [_of_entry(each, name) for each in entries if each.operation_id != name]
    _weave(told, [each for each in entries if each.operation_id == name], name)
    for before, item in zip([None, *told], told, strict=False):
        found += [item] * (not _only_repeats(item, before)) + item.followers
    latest = -1
    for item in found:
        if item.entry and item.entry.step > latest:
            latest = item.step = item.entry.step
    if has_more:
        rest = f"Only the first {len(entries):,} entries are shown. `holdover transcript` has all."
        found.append(Item("more", found[-1].at, "The transcript continues", rest, "wait"))
    return found


def _of_events(events: Iterable[Event]) -> list[Item]:
    """Makes an item of each event. A round's progress reports share one, which shows the latest."""
    found: dict[object, Item] = {}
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
        item = Item(f"event-{event.number}", event.at, title, detail, tone, event)
        if event.kind == EventKind.WORKER_LOST:
            lost = data.get("worker")
        elif event.kind == EventKind.CLAIMED and lost:
            item.detail, lost = f"Took over from {lost}", None
        elif event.kind == EventKind.CALL_SENT:
            rounds[data["call_id"]] = event.number
        if event.kind == EventKind.CALL_PROGRESS:
            found[data["call_id"], rounds.get(data["call_id"])] = item
        else:
            found[event.number] = item
    return list(found.values())


def _describe(kind: str, data: dict[str, Any]) -> tuple[str, str, str]:
    if wording := wording_of(kind, data, json_text):
        return wording.title, wording.detail, wording.tone
    return kind.replace("_", " ").capitalize(), str(data.get("message") or ""), ""


def _of_entry(entry: Entry, operation_id: str) -> Item:
    titles = _TITLES | {
        "message": f"A {entry.role} message was added",
        "call": f"Called {entry.tool}",
        "question": "Asked",
        "wait": entry.text,
    }
    made_by = entry.inherited_from or entry.operation_id
    source = "" if made_by == operation_id else f"In {made_by}"
    return Item(f"entry-{entry.entry_id}", entry.at, titles[entry.kind], source, entry=entry)


def _weave(told: list[Item], entries: Sequence[Entry], operation_id: str) -> None:
    """An input, a call, a question or a wait has an event of its own. The rest lie between those.

    Times only decide within such a gap, as a checkpoint's comes from a worker's clock.
    """
    places = _places(told)
    wait_ends = (at for at, item in enumerate(told) if _is(item, EventKind.WAIT_ENDED))
    own = [
        next(wait_ends, None)
        if e.kind == "wait"
        else places.get((e.kind, e.call_id or e.question_id))
        for e in entries
    ]
    gap_ends, end = [], len(told)
    for place in reversed(own):
        gap_ends.append(end := end if place is None else place)
    at = 0
    for entry, place, end in zip(entries, own, reversed(gap_ends), strict=True):
        if place is None and entry.kind == "reply":
            replies = (n for n in range(at + 1, end) if _is(told[n], EventKind.MODEL_CALLED))
            place = min(replies, key=lambda n: abs(told[n].at - entry.at), default=None)
        if place is not None and told[place].entry is None:
            told[place].entry, at = entry, max(at, place)
            continue
        while at + 1 < end and told[at + 1].at <= entry.at and not _ends_a_gap(told[at + 1]):
            at += 1
        told[at].followers.append(_of_entry(entry, operation_id))


def _places(told: list[Item]) -> dict[tuple[str, str | None], int]:
    """Maps an entry's kind and ID to the position of its event."""
    places: dict[tuple[str, str | None], int] = {}
    for at, item in enumerate(told):
        data = item.event.data if item.event else {}
        if _is(item, EventKind.SUBMITTED):
            places.setdefault(("input", None), at)
        elif _is(item, EventKind.ASKED):
            places.setdefault(("question", data["question_id"]), at)
        elif _is(item, EventKind.CALL_SENT, EventKind.CALL_DOUBTED, EventKind.CALL_INHERITED):
            places.setdefault(("call", data.get("sent_as", data["call_id"])), at)
    return places


def _only_repeats(item: Item, before: Item | None) -> bool:
    """Whether the item only says that a call returned, when the item above shows its result."""
    if not (item.event and before and before.entry and _is(item, EventKind.CALL_RETURNED)):
        return False
    data = item.event.data
    return (data["call_id"], data["outcome"], data.get("late")) == (
        before.entry.call_id,
        "result",
        False,
    )


def _ends_a_gap(item: Item) -> bool:
    return _is(item, EventKind.MODEL_CALLED, EventKind.COMPLETED, EventKind.FAILED)


def _is(item: Item, *kinds: EventKind) -> bool:
    return item.event is not None and item.event.kind in kinds
