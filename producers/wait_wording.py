"""The words for what a job waits for, in the terminal and in the inbox."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from holdover.records import MOST_CHILDREN_LISTED, Wait


@dataclass(frozen=True)
class WaitWording:
    """Words that follow "It waits for". Lists show `short`, and other views `line`, then `time`."""

    short: str
    line: str
    time: datetime | None = None


def wordings_of(waits: Sequence[Wait]) -> list[WaitWording]:
    """Describes each wait. All the children count as one wait, which comes last."""
    found = [_wording(each) for each in waits if each.kind != "child"]
    if children := [each for each in waits if each.kind == "child"]:
        found.append(_of_children([each.operation_id for each in children if each.operation_id]))
    return list(dict.fromkeys(found))


def in_short(waits: Sequence[Wait]) -> str:
    return _listed(dict.fromkeys(each.short for each in wordings_of(waits)))


def ending_of(kind: str, name: str | None, timed_out: bool) -> str:
    if timed_out:
        return f"No signal {name} came in time"
    return {
        "time": "Its sleep is over",
        "signal": f"Took the signal {name}",
        "child": "Its children have ended",
    }.get(kind, "The wait is over")


def _wording(wait: Wait) -> WaitWording:
    if wait.kind == "time":
        return WaitWording("a time", "the end of a sleep, at", wait.until)
    if wait.kind == "signal":
        short = f"the signal {wait.name}"
        return WaitWording(short, f"{short}, until" if wait.until else short, wait.until)
    short = f"a task of {wait.name}"
    return WaitWording(short, short, None)


def _of_children(names: Sequence[str]) -> WaitWording:
    if len(names) == 1:
        return WaitWording("a child", f"its child {names[0]}")
    more = " or more" if len(names) >= MOST_CHILDREN_LISTED else ""
    words = f"{len(names)}{more} children" if names else "its children"
    return WaitWording(words, words)


def _listed(phrases: Iterable[str], most: int = 3) -> str:
    given = list(phrases)
    *first, last = given[:most] + [f"{len(given) - most} more"] * (len(given) > most) or [""]
    return f"{', '.join(first)} and {last}" if first else last
