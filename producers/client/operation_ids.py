"""Generates operation IDs and signal keys in the client, so that a request is safe to retry."""

import contextlib
import uuid
from collections.abc import Iterator

from holdover.errors import HoldoverError, Unavailable


def new_operation_id() -> str:
    return f"op_{uuid.uuid4().hex[:16]}"


@contextlib.contextmanager
def identified(given: str | None, option: str = "operation_id=") -> Iterator[str]:
    """Yields the given or a new operation ID, and attaches it to any HoldoverError.

    `option` is how the caller sets an ID, for the error's advice.
    """
    operation_id = new_operation_id() if given is None else given
    try:
        yield operation_id
    except HoldoverError as error:
        error.operation_id = operation_id
        if given is None and isinstance(error, Unavailable):
            error.args = (
                f"{error} The job may have been queued. So that it runs only once, "
                f"submit it again with {option}{operation_id}",
            )
        raise


@contextlib.contextmanager
def keyed(given: str | None, option: str = "key=") -> Iterator[str]:
    """Yields the given or a new signal key, and attaches it to an Unavailable error.

    `option` is how the caller sets a key, for the error's advice.
    """
    key = f"sig_{uuid.uuid4().hex[:16]}" if given is None else given
    try:
        yield key
    except Unavailable as error:
        error.key = key
        if given is None:
            error.args = (
                f"{error} The signal may have been sent. So that it counts only once, "
                f"send it again with {option}{key}",
            )
        raise
