"""An operation's events, one line each."""

from collections.abc import Iterable

from holdover.producers.event_wording import wording_of
from holdover.producers.terminal.output import STATUS_COLOURS, Styled, say
from holdover.producers.terminal.text import as_json, truncated
from holdover.records import Event, EventKind

_LONGEST_DETAIL = 300
_COLOURS = STATUS_COLOURS | {
    EventKind.ASKED: "yellow",
    EventKind.PARKED: "yellow",
    EventKind.SUSPENDED: "blue",
    EventKind.SIGNALLED: "green",
    EventKind.ANSWERED: "green",
    EventKind.BACKED_OFF: "yellow",
    EventKind.WORKER_LOST: "red",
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
    if wording := wording_of(event.kind, event.data, as_json):
        return truncated(wording.line, _LONGEST_DETAIL)
    data = " ".join(f"{key}={as_json(value)}" for key, value in event.data.items())
    return truncated(data, _LONGEST_DETAIL)
