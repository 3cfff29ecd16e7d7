"""The errors that Holdover raises. Each message names the cause and the next step."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

# A refusal names at most this many bad fields.
MOST_FIELDS_NAMED = 20
_LONGEST_NAME = 200


class HoldoverError(Exception):
    """The base class of Holdover's errors.

    Attributes:
        index: After `submit_many`, the position of the job that was refused, counted from 0.
        operation_id: After `submit` or `fork`, the new job's ID, even if the client made it up.
    """

    index: int | None = None
    operation_id: str | None = None


class ConfigError(HoldoverError):
    """The config, or something that it names, cannot be used."""


class NotFound(HoldoverError):
    """The agent, job or question does not exist, or belongs to another user."""


class Conflict(HoldoverError):
    """The request contradicts what is stored, as when an operation ID has other input already."""


class Forbidden(HoldoverError):
    """The caller is not allowed to make this request."""


class InvalidInput(HoldoverError):
    """A job, an answer or another argument is malformed.

    Attributes:
        fields (dict[str, str]): What is wrong with each bad field, by the field's name.
    """

    def __init__(self, message: str, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.fields = dict(fields or {})


class TooLarge(InvalidInput):
    """A request is past a limit on its size, so waiting does not help."""


class LimitExceeded(HoldoverError):
    """A user has used up their share of the HTTP API. The request changed nothing.

    Attributes:
        limit (str): The key in `[user_limits]` that was exceeded.
        retry_after_seconds (float): How long to wait before trying again.
    """

    def __init__(self, message: str, limit: str = "", retry_after_seconds: float = 1) -> None:
        super().__init__(message)
        self.limit = limit
        self.retry_after_seconds = retry_after_seconds


class Unavailable(HoldoverError):
    """The database or the server cannot be reached. The request may or may not have taken effect.

    Make the same request again. Pass this error's `operation_id` to a submit, and its `key` to a
    signal, so that neither happens twice.

    Attributes:
        key: After `signal`, the signal's key, even if the client made it up.
    """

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
