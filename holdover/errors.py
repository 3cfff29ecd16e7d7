"""The refusals that Holdover gives. Each message names the cause and the next step."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

# A refusal names at most this many bad fields.
MOST_FIELDS_NAMED = 20
_LONGEST_NAME = 200


class HoldoverError(Exception):
    """Anything that Holdover refuses to do."""

    # Where one of many jobs is refused: which, counted from 0.
    index: int | None = None
    # Where one job is submitted: its ID, which the client makes if it was given none.
    operation_id: str | None = None


class ConfigError(HoldoverError):
    """The config, or something that it names, cannot be used."""


class NotFound(HoldoverError):
    """No such agent, operation or question."""


class Conflict(HoldoverError):
    """The request does not fit what the ledger already holds."""


class Forbidden(HoldoverError):
    """This user may not do that."""


class InvalidInput(HoldoverError):
    """A job or an answer is malformed. `fields` maps each bad field to what is wrong with it."""

    def __init__(self, message: str, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.fields = dict(fields or {})


class TooLarge(InvalidInput):
    """A request is past a limit on its size, so waiting does not help."""


class LimitExceeded(HoldoverError):
    """A user has used up their share. `limit` is its key in `[user_limits]`. Nothing was done."""

    def __init__(self, message: str, limit: str = "", retry_after_seconds: float = 1) -> None:
        super().__init__(message)
        self.limit = limit
        self.retry_after_seconds = retry_after_seconds


class Unavailable(HoldoverError):
    """The database cannot be reached. Make the request again; a submit, with `operation_id`."""

    # Of a signal that may have been sent.
    key: str | None = None


def shortened(text: str, most: int = _LONGEST_NAME) -> str:
    """For a message that repeats what a user sent. Both ends stay."""
    return text if len(text) <= most else f"{text[: most // 2]}...{text[-(most // 2) :]}"


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest right name, or else the first few."""
    names = sorted(known)
    if nearest := get_close_matches(name[:_LONGEST_NAME].lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
