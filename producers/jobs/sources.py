"""Reads a prompt, an input or many jobs from a file, or from the standard input."""

import contextlib
import json
import sys

from holdover.errors import InvalidInput
from holdover.input_checks import MAX_INPUT_BYTES, too_large

STDIN = "-"


def read_text(what: str, path: str) -> str:
    """Reads no further than the limit, so an endless stream is refused too."""
    data = read_bytes(what, path, MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise too_large(what)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InvalidInput(
            f"The {what} in {_where(path)} is not UTF-8 text. Save it as UTF-8."
        ) from None


def read_bytes(what: str, path: str, at_most: int = -1) -> bytes:
    try:
        with (
            contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file
        ):
            return file.read(at_most)
    except OSError as error:
        raise InvalidInput(
            f"Cannot read the {what} from {_where(path)}: {error.strerror}."
        ) from None


def _where(path: str) -> str:
    return "the standard input" if path == STDIN else repr(path)
