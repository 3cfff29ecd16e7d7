"""A semaphore that no single user can exhaust."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator

from holdover.tasks.concurrency.loops import running_loop


class FairShare:
    def __init__(self, *, in_all: int, for_each: int) -> None:
        self._in_all, self._for_each = in_all, for_each
        self._taken: Counter[str | None] = Counter()
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def take(self, user: str | None) -> Iterator[None]:
        """Holds a place for the user.

        An event loop gets one at once, as all its jobs would wait with it.
        """
        with self._changed:
            self._changed.wait_for(lambda: running_loop() or self._has_room(user))
            self._taken += Counter([user])
        try:
            yield
        finally:
            with self._changed:
                self._taken -= Counter([user])
                self._changed.notify_all()

    def _has_room(self, user: str | None) -> bool:
        return self._taken.total() < self._in_all and self._taken[user] < self._for_each
