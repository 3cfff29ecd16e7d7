"""The attempts that live in this process. The loop writes it, and the heartbeat reads it."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from holdover.tasks.attempt.attempt import Attempt


@dataclass(eq=False)
class _Entry:
    operation_id: str
    attempt: Attempt | None = None


class Roster:
    def __init__(self) -> None:
        self._entries: set[_Entry] = set()

    @contextlib.contextmanager
    def claiming(self, operation_id: str) -> Iterator[Callable[[Attempt], None]]:
        """Lists an operation before its claim, so the heartbeat never sees an unknown lease."""
        entry = _Entry(operation_id)
        self._entries.add(entry)
        try:
            yield lambda attempt: setattr(entry, "attempt", attempt)
        finally:
            self._entries.discard(entry)

    def attempts(self) -> list[Attempt]:
        return [entry.attempt for entry in list(self._entries) if entry.attempt]

    def operation_ids(self) -> set[str]:
        return {entry.operation_id for entry in list(self._entries)}
