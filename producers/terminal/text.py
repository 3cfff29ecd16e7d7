"""Text from users, models and tools, made safe to show."""

import json
import re
import unicodedata
from datetime import datetime
from typing import Any

_NOT_PLAIN_ASCII = re.compile(r"[^\x20-\x7e]")
# Controls, invisible formatting (bidi overrides among it), lone surrogates and line separators.
_UNSEEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}
# Persian and Indic words, and many emoji, are spelled with these.
_JOINERS = "\u200c\u200d"
_SHORT_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


def visible(text: str) -> str:
    """`text` with an escape for each character that a terminal would obey or hide."""

    def escape(match: re.Match[str]) -> str:
        character = match[0]
        if character in _JOINERS or unicodedata.category(character) not in _UNSEEN:
            return character
        code = ord(character)
        long = f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
        return _SHORT_ESCAPES.get(character, long)

    return _NOT_PLAIN_ASCII.sub(escape, text)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def truncated(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[: characters - 3]}..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"
