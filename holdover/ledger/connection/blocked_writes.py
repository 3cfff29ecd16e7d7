"""Holds the writes of jobs whose rows someone else has locked, so that other jobs continue."""

import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Generic, TypeVar

from holdover.telemetry.log import log

W = TypeVar("W")

LARGEST_BATCH = 200
_PAUSE_SECONDS = 0.1
_WORTH_A_WARNING_SECONDS = 5


class BlockedWrites(Generic[W]):
    """Retries blocked writes on a thread of its own, keeping each operation's writes in order."""

    def __init__(
        self, settle: Callable[[list[W]], int], locked_among: Callable[[list[str]], set[str]]
    ) -> None:
        """`settle` tries writes in order, and returns how many it has settled.

        Finding a write still blocked takes a while, so operations that `locked_among` reports as
        locked are skipped.
        """
        self._settle, self._locked_among = settle, locked_among
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[W]] = {}
        self._warn_at: dict[str, float] = {}
        self._is_served = False

    def add(self, operation_id: str, write: W) -> None:
        with self._lock:
            if operation_id not in self._waiting:
                self._waiting[operation_id] = deque()
                self._warn_at[operation_id] = time.monotonic() + _WORTH_A_WARNING_SECONDS
            self._waiting[operation_id].append(write)
            if not self._is_served:
                self._is_served = True
                threading.Thread(target=self._serve, name="holdover-blocked", daemon=True).start()

    def add_behind_others(self, operation_id: str, write: W) -> bool:
        """Queue a write behind the operation's blocked ones. Returns False if it has none."""
        with self._lock:
            if is_waiting := operation_id in self._waiting:
                self._waiting[operation_id].append(write)
        return is_waiting

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not (operation_ids := list(self._waiting)):
                    self._is_served = False
                    return
            locked = self._locked_among(operation_ids)
            if not any([self._drain(each, each in locked) for each in operation_ids]):  # noqa: C419
                time.sleep(_PAUSE_SECONDS)

    def _first_of(self, writes: deque[W]) -> list[W]:
        with self._lock:
            return list(islice(writes, LARGEST_BATCH))

    def _drain(self, operation_id: str, is_locked: bool) -> bool:
        """Try one batch, so that other jobs get their turn.

        Returns whether any write was settled.
        """
        writes = self._waiting[operation_id]
        if not is_locked and (settled := self._settle(self._first_of(writes))):
            with self._lock:
                for _ in range(settled):
                    writes.popleft()
                if not writes:
                    del self._waiting[operation_id]
                    self._warn_at.pop(operation_id, None)
            return True
        if time.monotonic() > self._warn_at.get(operation_id, float("inf")):
            del self._warn_at[operation_id]
            log.warning("a job waits for another transaction's lock", operation=operation_id)
        return False
