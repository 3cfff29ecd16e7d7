"""What probes and scrapes ask of the ledger, without burdening it and without waiting for it."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from holdover.errors import Unavailable

T = TypeVar("T")

_PATIENCE_SECONDS = 2
_REST_PER_SECOND_OF_WORK = 50

log = logging.getLogger(__name__)


class Reading(Generic[T]):
    """Taken on demand, one at a time. The longer it took, the longer it is kept."""

    def __init__(self, take: Callable[[], T], least_seconds: float, most_seconds: float) -> None:
        self._take = take
        self._least_seconds, self._most_seconds = least_seconds, most_seconds
        self._lock = threading.Lock()
        self._taker: threading.Thread | None = None
        self._value: T | None = None
        self._is_failing = False
        self._good_until = float("-inf")

    def get(self) -> T | None:
        """None if it failed. While a new one is slow to come, the last serves a little longer."""
        with self._lock:
            is_taking = self._taker is not None and self._taker.is_alive()
            if not is_taking and time.monotonic() >= self._good_until:
                self._taker = threading.Thread(target=self._renew, daemon=True)
                self._taker.start()
        assert self._taker
        self._taker.join(_PATIENCE_SECONDS)
        return self._value if time.monotonic() < self._good_until + self._most_seconds else None

    def _renew(self) -> None:
        began, rest = time.monotonic(), 0.0
        try:
            self._value, self._is_failing = self._take(), False
            rest = min((time.monotonic() - began) * _REST_PER_SECOND_OF_WORK, self._most_seconds)
        except Exception as error:
            if not self._is_failing:
                log.warning("%s", error, exc_info=not isinstance(error, Unavailable))
            self._value, self._is_failing = None, True
        self._good_until = time.monotonic() + max(rest, self._least_seconds)
