"""Reads an option whose value is a span of time, such as `2h`."""

import contextlib
from datetime import timedelta

from holdover.errors import InvalidInput
from holdover.moments import typed_here


def read_span(text: str, longest: timedelta, refusal: str) -> timedelta:
    """Raises InvalidInput with the message `refusal`, unless `text` is a span up to `longest`."""
    with contextlib.suppress(InvalidInput):  # That error would suggest writing a date.
        if isinstance(span := typed_here("span", text), timedelta) and span <= longest:
            return span
    raise InvalidInput(refusal)
