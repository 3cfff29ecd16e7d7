"""Gathers one attempt's parts into batches, within fixed limits, for the worker's writer."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

from holdover.ledger.connection.writer import Writer
from holdover.ledger.sql.transaction import Lease
from holdover.ledger.streams import batches

BATCH_SECONDS = 0.075
_FULL_BATCH = 2**16


class Limits(NamedTuple):
    """A stream's size limits, in characters of its parts as JSON."""

    largest_part: int
    most_unwritten: int
    most_per_attempt: int


LIMITS = Limits(2**18, 2**23, 2**26)
# The clients of the Agent Server's API build their pages from whole states, images and all.
LIMITS_OF_A_RUN = Limits(2**25, 2**27, 2**28)


class Metronome:
    """Sends the batches of all a worker's jobs at the same moments, so that they share commits.

    It has a thread, as a node may block the event loop while its model streams.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._due: set[Callable[[], None]] = set()
        self._is_running = False

    def at_next_beat(self, flush: Callable[[], None]) -> None:
        with self._lock:
            self._due.add(flush)
            if not self._is_running:
                threading.Thread(target=self._run, name="holdover-streams", daemon=True).start()
                self._is_running = True

    def _run(self) -> None:
        while True:
            time.sleep(BATCH_SECONDS)
            with self._lock:
                due, self._due = self._due, set()
                if not due:
                    self._is_running = False
                    return
            for flush in due:
                flush()


_metronome = Metronome()


class Buffer:
    """Gathers parts from any thread.

    It never waits: past a limit it leaves parts out, and adds an `omitted` part.
    """

    def __init__(self, writer: Writer, lease: Lease, limits: Limits) -> None:
        self.lock = threading.RLock()
        self._writer, self._lease, self._limits = writer, lease, limits
        self._parts: list[dict[str, Any]] = []
        self._notes: dict[str, Any] = {}
        self._count = 0
        # The characters of all parts that were added, handed to the writer, and written.
        self._added = self._sent = self._written = 0
        self._omitting: str | None = None
        self._is_closed = False
        # Flushing first keeps parts ahead of the events and checkpoints that follow them.
        writer.before_writes_of[lease] = self.flush

    def add(self, part: dict[str, Any], size: int) -> bool:
        with self.lock:
            if size > self._limits.largest_part:
                self.omit("too_large")
            elif self._added + size > self._limits.most_per_attempt:
                self.omit("too_long")
            elif self._added + size - self._written > self._room():
                self.omit("too_fast")
            else:
                self._omitting = None
                self._added += size
                self.add_regardless(part)
                return True
            return False

    def add_regardless(self, part: dict[str, Any]) -> None:
        with self.lock:
            if self._is_closed:
                return
            if not self._parts:
                _metronome.at_next_beat(self.flush)
            self._parts.append(part)
            if self._added - self._sent >= _FULL_BATCH:
                self.flush()

    def omit(self, reason: str) -> None:
        """Mark a gap. One `omitted` part stands for all the parts that are left out in a row."""
        with self.lock:
            if self._omitting is None:
                self._omitting = reason
                self.add_regardless({"type": "omitted", "reason": reason})

    @contextlib.contextmanager
    def harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception:  # The error is not logged, as it may quote the value.
            self.omit("not_serializable")

    def note(self, reply_id: str, note: Any) -> None:
        """Store a note on a reply with the next batch."""
        with self.lock:
            self._notes[reply_id] = note

    def flush(self) -> None:
        with self.lock:
            if not self._parts:
                return
            parts, notes, self._parts, self._notes = self._parts, self._notes, [], {}
            self._count += len(parts)
            self._sent = sent = self._added

            def on_written(_: Future[None]) -> None:
                self._written = sent

            written = self._writer.submit(batches.append, self._lease, self._count, parts, notes)
            written.add_done_callback(on_written)

    def close(self) -> None:
        with self.lock:
            self.flush()
            self._is_closed = True
            self._writer.before_writes_of.pop(self._lease, None)

    def _room(self) -> int:
        """Return how much may be unwritten.

        After an overflow the buffer drains by half, so that there is one gap and not many.
        """
        return self._limits.most_unwritten // (2 if self._omitting == "too_fast" else 1)
