"""Reads times and spans, as people and programs give them."""

import re
from datetime import UTC, datetime, timedelta

from holdover.errors import InvalidInput

Moment = datetime | timedelta | str

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_UNIT = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?"
_PART = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) *({_UNIT}) *")
_FURTHEST = timedelta(days=3650)


def typed_here(what: str, text: str | None) -> datetime | timedelta | None:
    """Reads a time or a span from the command line, where a time without a zone is local."""
    if text is None:
        return None
    moment = _read(what, text)
    try:
        return moment.astimezone() if isinstance(moment, datetime) else moment
    except (OverflowError, ValueError):
        raise _too_far(what) from None


def as_text(moment: Moment | None) -> str | None:
    if isinstance(moment, timedelta):
        return f"{moment.total_seconds():f}s"
    return moment.isoformat() if isinstance(moment, datetime) else moment


def checked_moment(what: str, given: Moment | None) -> datetime | timedelta | None:
    moment = _read(what, given) if isinstance(given, str) else given
    if moment is None:
        return None
    if not isinstance(moment, datetime | timedelta):
        raise InvalidInput(f"The {what} must be a datetime, a timedelta or text.")
    if isinstance(moment, datetime) and moment.tzinfo is None:
        raise InvalidInput(f"The {what} has no time zone. Add one, as in 2027-01-31T09:00+01:00.")
    if abs(moment - datetime.now(UTC) if isinstance(moment, datetime) else moment) > _FURTHEST:
        raise _too_far(what)
    return moment


def _read(what: str, text: str) -> datetime | timedelta:
    words = text.strip().lower()
    try:
        if words and not _PART.sub("", words):
            parts = (timedelta(**{_UNITS[u[0]]: float(n)}) for n, u in _PART.findall(words))
            return sum(parts, timedelta())
        return datetime.fromisoformat(words.upper())
    except OverflowError:
        raise _too_far(what) from None
    except ValueError:
        raise InvalidInput(
            f"Cannot read the {what} {text[:50]!r}. Write a time as 2027-01-31T09:00+01:00, "
            "or a span as 90s, 10m, 2h30m or 3d."
        ) from None


def _too_far(what: str) -> InvalidInput:
    return InvalidInput(f"The {what} is more than ten years from now.")
