"""The API's IDs, which are usually UUIDs."""

import uuid

from holdover.errors import InvalidInput, shortened


def as_uuid(name: str) -> uuid.UUID | str:
    """Return an ID as the handlers of the project's `Auth` expect it: as a UUID if it is one."""
    try:
        return uuid.UUID(name)
    except ValueError:
        return name


def check_uuid(what: str, given: str) -> None:
    if isinstance(as_uuid(given), str):
        raise InvalidInput(f"The {what}'s ID must be a UUID, not {shortened(given)!r}.")
