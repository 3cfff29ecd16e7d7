"""Text from users, models and tools, as a page shows it: whole, and with nothing hidden."""

import contextlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import regex
from markupsafe import Markup, escape

from holdover.records import Status

# These characters are invisible, reorder their neighbours, look like a space or break HTML.
_UNSEEN = r"[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]"
# These sequences are not hidden, because they choose which emoji is drawn.
_IN_AN_EMOJI = (
    r"(?<=\p{ExtPict})\ufe0f|\ufe0f\u20e3"
    r"|(?<=\p{ExtPict}[\ufe0f\p{Emoji_Modifier}]?)\u200d\p{ExtPict}"
)
_IN_A_VALUE = regex.compile(rf"(?![ \n\t]|{_IN_AN_EMOJI})({_UNSEEN})")
# A browser would alter these characters in a field, or they would reorder the text around them.
_UNFIT_FOR_A_FIELD = regex.compile(r"(?![\n\t]|\r\n)[\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]")
# This matches the times that Holdover writes into its own questions.
_OWN_MOMENT = regex.compile(
    r"(?<=It was sent at |The approval of )(\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?) UTC"
)
# Words of many languages, and emoji, are spelled with joiners and fixed spaces.
_IN_PROSE = regex.compile(rf"(?![ \n\t\xa0\u200c\u200d\u202f\u3000\ufe0f]|\r\n)({_UNSEEN})")
_STYLES = {"clock": "%H:%M:%S", "minute": "%Y-%m-%d %H:%M UTC", "second": "%Y-%m-%d %H:%M:%S UTC"}
_ADDRESS = regex.compile(
    r"(?i)(https?://)([^/?#]*@)?([^/?#@:\[\]]+|\[[0-9a-f:.]+\])((?::[0-9]*)?(?:[/?#].*)?)"
)


@dataclass(frozen=True)
class Address:
    scheme: str
    login: str
    host: str
    rest: str

    @property
    def warnings(self) -> list[str]:
        is_plain = regex.fullmatch(r"[\w.:\[\]-]+", self.host, regex.ASCII)
        doubts = {
            "The part before the @ is not the site.": self.login,
            "Its name has letters that can imitate those of another site.": not is_plain
            or "xn--" in self.host.lower(),
            "The connection is not encrypted.": self.scheme.lower() == "http://",
        }
        return [warning for warning, applies in doubts.items() if applies]


def address(url: str) -> Address | None:
    """Splits an http(s) URL. Returns None for others, or if a browser might find another host."""
    if hides_something(url) or regex.search(r"[\s\\]", url) or not url[:5].isascii():
        return None
    found = _ADDRESS.fullmatch(url)
    return Address(*found.groups("")) if found else None


def hides_something(text: str) -> bool:
    return bool(_IN_A_VALUE.search(text))


def hidden_in(text: str) -> list[str]:
    return _IN_A_VALUE.findall(text)


def fits_a_field(text: str) -> bool:
    return not _UNFIT_FOR_A_FIELD.search(text)


def revealed(value: Any) -> Any:
    """Spells out hidden characters in prose. Jinja calls this for every value that it prints."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return _IN_PROSE.sub(lambda found: f"[U+{ord(found[0]):04X}]", value)


def marked(text: str) -> Markup:
    """Highlights every hidden character, for text in which each one counts, such as an argument."""
    mark = Markup('<mark title="A hidden character">U+{:04X}</mark>')
    parts = enumerate(_IN_A_VALUE.split(text))
    return Markup().join(mark.format(ord(part)) if at % 2 else escape(part) for at, part in parts)


def json_text(value: Any) -> str:
    """JSON that shows hidden characters as escapes, and so survives a trip through a form."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > 60:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    return _IN_A_VALUE.sub(lambda found: json.dumps(found[0])[1:-1], text)


def moment(at: datetime, style: str = "minute") -> Markup:
    """A `<time>` element, which the page's script converts to the reader's time zone."""
    at = at.astimezone(UTC)
    text = f"{at:{_STYLES[style]}}"
    tag = Markup('<time datetime="{}" title="{}" data-style="{}">{}</time>')
    return tag.format(at.isoformat(timespec="seconds"), f"{at:%Y-%m-%d %H:%M:%S} UTC", style, text)


def with_moments(prose: str) -> Markup:
    """Turns the times in a message into `<time>` elements, to match the page's time zone."""

    def as_moment(found: regex.Match[str]) -> str:
        with contextlib.suppress(ValueError):
            at = datetime.fromisoformat(found[1]).replace(tzinfo=UTC)
            return moment(at, "second" if found[1].count(":") == 2 else "minute")
        return found[0]

    return Markup(_OWN_MOMENT.sub(as_moment, str(escape(revealed(prose)))))


def status_label(status: str) -> str:
    """A status as pages show it. Plain "Waiting" is reserved for a job that needs no person."""
    return "Needs an answer" if status == Status.WAITING else status.capitalize()


def operation_url(operation_id: str, action: str = "") -> str:
    """An operation's page.

    The ID is in the query, as browsers resolve even an escaped `..` path.
    """
    return f"/operation{action and '/'}{action}?id={quote(operation_id, safe='')}"
