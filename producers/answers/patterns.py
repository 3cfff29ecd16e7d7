"""Makes jsonschema read patterns as JavaScript does, which is what JSON Schema prescribes."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any

import regex
import regress
from jsonschema import ValidationError
from jsonschema.validators import extend

Search = Callable[[str], object]

# jsonschema has no hook for its regular expressions. These modules call `re.search`.
_SEARCHING_MODULES = ("_keywords", "_legacy_keywords", "_utils")
# These can refuse a value because a pattern matches, or because it does not.
_CONDITIONAL_KEYWORDS = (
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "unevaluatedItems",
    "contains",
    "oneOf",
    "not",
    "if",
)
# Without its `u` flag, JavaScript takes these for plain letters, which no author means.
_MISREAD_WITHOUT_UNICODE = re.compile(r"\\[pPAZzGQEhRXK]|\\[ux]\{|\[:\^?[a-z]+:\]")


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Search | None:
    """Returns the pattern's search function, or None if the pattern is invalid.

    A pattern that JavaScript refuses is read as Python or Perl would read it.
    """
    is_misread = _MISREAD_WITHOUT_UNICODE.search(pattern.replace("\\\\", ""))
    for flags in ("u",) if is_misread else ("u", ""):
        with contextlib.suppress(regress.RegressError, ValueError):
            return regress.Regex(pattern, flags).find
    with contextlib.suppress(regex.error, ValueError, OverflowError, RecursionError):
        return regex.compile(pattern).search
    return None


class Patterns:
    """Stands in for `re` in jsonschema. An invalid pattern accepts anything: the server decides."""

    def __init__(self) -> None:
        self._guesses = 0

    def install(self) -> None:
        """Changes jsonschema for the whole process, so only the checking process may call it."""
        for name in _SEARCHING_MODULES:
            vars(import_module(f"jsonschema.{name}"))["re"] = self

    def search(self, pattern: object, text: str) -> bool:
        if isinstance(pattern, str) and (search := compiled(pattern)):
            return search(text) is not None
        self._guesses += 1
        return True

    def tolerant(self, kind: Any) -> Any:
        """Returns the validator class, changed to ignore errors that rest on an invalid pattern."""
        keywords = kind.VALIDATORS.keys() & _CONDITIONAL_KEYWORDS
        wrapped = {name: self._unless_guessed(kind.VALIDATORS[name]) for name in keywords}
        return extend(kind, wrapped)  # type: ignore[no-untyped-call]

    def _unless_guessed(self, keyword: Any) -> Callable[..., Iterator[ValidationError]]:
        def check(*arguments: Any) -> Iterator[ValidationError]:
            before = self._guesses
            errors = list(keyword(*arguments) or ())
            if self._guesses == before:
                yield from errors

        return check
