"""Caches the ledger queries of probes and scrapes, so they neither load it nor hang with it."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from holdover.errors import Unavailable
from holdover.telemetry.log import log

T = TypeVar("T")

_PATIENCE_SECONDS = 2
_REST_PER_SECOND_OF_WORK = 50


class CachedQuery(Generic[T]):
    """A query that runs on demand, once at a time. A slower query's result is kept longer."""

    def __init__(self, query: Callable[[], T], least_seconds: float, most_seconds: float) -> None:
        self._query = query
        self._least_seconds, self._most_seconds = least_seconds, most_seconds
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._value: T | None = None
        self._is_failing = False
        self._good_until = float("-inf")

    def get(self) -> T | None:
        """Returns the result, or None after a failure.

        If a refresh is slow, the last result is used.
        """
        with self._lock:
            is_running = self._thread is not None and self._thread.is_alive()
            if not is_running and time.monotonic() >= self._good_until:
                self._thread = threading.Thread(target=self._renew, daemon=True)
                self._thread.start()
        assert self._thread
        self._thread.join(_PATIENCE_SECONDS)
        return self._value if time.monotonic() < self._good_until + self._most_seconds else None

    def _renew(self) -> None:
        began, rest = time.monotonic(), 0.0
        try:
            self._value, self._is_failing = self._query(), False
            rest = min((time.monotonic() - began) * _REST_PER_SECOND_OF_WORK, self._most_seconds)
        except Exception as error:
            if not self._is_failing:
                log.warning("%s", error, exc_info=not isinstance(error, Unavailable))
            self._value, self._is_failing = None, True
        self._good_until = time.monotonic() + max(rest, self._least_seconds)
