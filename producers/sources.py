"""Reads a job's prompt or input from a file, or from the standard input."""

import contextlib
import sys

from holdover.errors import InvalidInput
from holdover.limits import MAX_INPUT_BYTES, too_large

STDIN = "-"


def read_text(what: str, path: str) -> str:
    """Reads no further than the limit, so an endless stream is refused too."""
    where = "the standard input" if path == STDIN else repr(path)
    try:
        with (
            contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file
        ):
            data = file.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read the {what} from {where}: {error.strerror}.") from None
    if len(data) > MAX_INPUT_BYTES:
        raise too_large(what)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"The {what} in {where} is not UTF-8 text. Save it as UTF-8.") from None
