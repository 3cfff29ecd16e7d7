"""A worker's writes: in order, sharing commits, and kept through an outage."""

import asyncio
import contextlib
import math
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import takewhile
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from holdover.errors import NotFound, Unavailable
from holdover.ledger.connection.blocked_writes import LARGEST_BATCH, BlockedWrites
from holdover.ledger.connection.database import Blocked, CommitInDoubt, Database, Silent
from holdover.ledger.sql.transaction import Lease, LeaseLost, Transaction
from holdover.telemetry.log import log

P = ParamSpec("P")
T = TypeVar("T")
Subject = TypeVar("Subject", Lease, str)

_BUSY_BATCH = 3
_GATHER_SECONDS_PER_WRITE, _LONGEST_GATHER_SECONDS = 0.001, 0.015
_OUTAGE_PAUSE_SECONDS = 0.25
# All the worker's jobs wait with the batch, so a write that must wait longer is set aside.
_LOCK_SECONDS = 0.25
# Lets the lost transaction's locks end, so that another worker can take the job over.
_SILENCE_PAUSE_SECONDS = 4
_SILENCE_COUNTS_FOR_SECONDS = 15
# SQLite's writers do not queue: each looks every 100 ms. With no gap, no heartbeat would get in.
_LONGEST_STRETCH_SECONDS, _GAP_SECONDS = 1, 0.11


_Promise = Future[Any] | asyncio.Future[Any]


class _Write(NamedTuple):
    operation_id: str
    work: Callable[[Transaction], Any]
    promise: _Promise


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._closed = False
        # Each function is called before a write under its lease, to queue what must be stored
        # first.
        self.before_writes_of: dict[Lease | str, Callable[[], None]] = {}
        self._busy_since = self._batch_began = self._batch_ended = 0.0
        self._writing_since: float | None = None
        # By operation, the first and the last time that the server did not answer its writes.
        self._silences: dict[str, tuple[float, float]] = {}
        self._silent_again_at = -math.inf
        self._blocked = BlockedWrites(self._settle_blocked, self._locked_among)
        threading.Thread(target=self._serve, name="holdover-writer", daemon=True).start()

    def submit(
        self,
        work: Callable[Concatenate[Transaction, Subject, P], T],
        subject: Subject,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Future[T]:
        """Queue `work` for a lease or an operation ID. It runs even if nobody waits for it."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._enqueue(future, subject, lambda tx: work(tx, subject, *args, **kwargs))
        return future

    def write(
        self,
        work: Callable[Concatenate[Transaction, Subject, P], T],
        subject: Subject,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> asyncio.Future[T]:
        """`submit`, for a coroutine to await."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._enqueue(future, subject, lambda tx: work(tx, subject, *args, **kwargs))
        return future

    @property
    def stuck_seconds(self) -> float:
        """How long the current writes have been under way.

        Writes blocked by a lock do not count.
        """
        now = time.monotonic()
        # An unanswered write is next blocked by its own lost transaction, so it counts from its
        # first silence.
        silent = [
            first
            for first, last in list(self._silences.values())
            if now - last < _SILENCE_COUNTS_FOR_SECONDS
        ]
        return now - min([self._writing_since or now, *silent])

    @property
    def keeps_meeting_silence(self) -> bool:
        return time.monotonic() - self._silent_again_at < _SILENCE_COUNTS_FOR_SECONDS

    def close(self) -> None:
        """Write what is queued, and refuse later writes with LeaseLost."""
        self._closed = True
        self._queue.put(None)

    def _enqueue(
        self, promise: _Promise, subject: Lease | str, work: Callable[[Transaction], Any]
    ) -> None:
        operation_id = subject if isinstance(subject, str) else subject.operation_id
        if go_first := self.before_writes_of.get(subject):
            go_first()
        if self._closed:
            promise.set_exception(LeaseLost(operation_id))
        else:
            self._queue.put(_Write(operation_id, work, promise))

    def _serve(self) -> None:
        with self._database.serving(lock_seconds=_LOCK_SECONDS):
            self._serve_until_closed()

    def _serve_until_closed(self) -> None:
        while True:
            waiting = [self._queue.get()]
            while len(waiting) < LARGEST_BATCH and not self._queue.empty():
                waiting.append(self._queue.get())
            if batch := [write for write in waiting if write]:
                with self._leaving_gaps():
                    self._settle(batch)
            if len(batch) < len(waiting):
                return
            # A commit costs as much as many rows, so a busy worker lets its writes gather.
            if _BUSY_BATCH <= len(batch) < LARGEST_BATCH:
                time.sleep(min(_LONGEST_GATHER_SECONDS, len(batch) * _GATHER_SECONDS_PER_WRITE))

    @contextlib.contextmanager
    def _leaving_gaps(self) -> Iterator[None]:
        now = time.monotonic()
        ample_seconds = min(_GAP_SECONDS, (self._batch_ended - self._batch_began) / 4)
        if now - self._batch_ended >= ample_seconds:
            self._busy_since = now
        self._writing_since = now
        yield
        self._writing_since = None
        self._batch_began, self._batch_ended = now, time.monotonic()
        is_long = self._batch_ended - self._busy_since > _LONGEST_STRETCH_SECONDS
        if is_long and self._database.engine.dialect.name == "sqlite":
            time.sleep(_GAP_SECONDS)

    def _settle(self, writes: list[_Write]) -> None:
        batch = [w for w in writes if not self._blocked.add_behind_others(w.operation_id, w)]
        if not batch:
            return
        try:
            outcomes = self._commit(batch, skip_locked=True)
        except Exception as error:
            if len(batch) > 1:  # One job's bad row must not fail the others.
                for write in batch:
                    self._settle([write])
                return
            outcomes = [error]
        settled = []
        for write, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Blocked):
                self._blocked.add(write.operation_id, write)
            else:
                settled.append((write.promise, outcome))
        _announce(settled)

    def _locked_among(self, operation_ids: list[str]) -> set[str]:
        try:
            return self._database.write(Transaction.locked_by_others, operation_ids)
        except Exception:  # The writes will meet the same error, and handle it.
            return set()

    def _settle_blocked(self, writes: list[_Write]) -> int:
        """Try one job's blocked writes, and return how many were settled.

        They share a commit, as a job with many branches may stay on this path for long.
        """
        try:
            with self._database.serving(lock_seconds=_LOCK_SECONDS):
                outcomes = self._commit(writes, skip_locked=False)
        except Exception as error:
            if len(writes) > 1:  # Any of them may be the cause, so each is tried alone.
                return len(list(takewhile(lambda write: self._settle_blocked([write]), writes)))
            if isinstance(error, Blocked):
                return 0
            outcomes = [error]
        _announce([(write.promise, each) for write, each in zip(writes, outcomes, strict=True)])
        return len(writes)

    def _commit(self, batch: list[_Write], *, skip_locked: bool) -> list[Any]:
        doubt: CommitInDoubt | None = None
        reported = False
        while True:
            try:
                if doubt and self._database.committed(doubt.transaction):
                    self._database.follow_up(doubt.transaction)
                    return list(doubt.value)
                doubt = None
                outcomes = self._database.write(_run, batch, skip_locked)
                for write, outcome in zip(batch, outcomes, strict=True) if self._silences else ():
                    if not isinstance(outcome, Blocked):
                        self._silences.pop(write.operation_id, None)
                return outcomes
            except Unavailable as error:
                if isinstance(error, Blocked) and doubt is None:
                    raise
                if isinstance(error, CommitInDoubt):
                    doubt = doubt or error
                if not reported:
                    log.warning("Holding %d writes. %s", len(batch), error)
                    reported = True
                is_again = isinstance(error, Silent) and self._note_silence(batch)
                time.sleep(_SILENCE_PAUSE_SECONDS if is_again else _OUTAGE_PAUSE_SECONDS)

    def _note_silence(self, batch: list[_Write]) -> bool:
        """Record that the server did not answer.

        Returns whether that happened to these writes before.
        """
        now, known = time.monotonic(), set(self._silences)
        for write in batch:
            first, _ = self._silences.get(write.operation_id, (now, now))
            self._silences[write.operation_id] = first, now
        if is_again := any(write.operation_id in known for write in batch):
            self._silent_again_at = now
        return is_again


def _announce(settled: list[tuple[_Promise, Any]]) -> None:
    by_loop = defaultdict[Any, list[Any]](list)
    for promise, outcome in settled:
        loop = promise.get_loop() if isinstance(promise, asyncio.Future) else None
        by_loop[loop].append((promise, outcome))
    _resolve(by_loop.pop(None, []))
    for loop, theirs in by_loop.items():  # Each loop is woken once.
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(_resolve, theirs)


def _resolve(settled: list[tuple[_Promise, Any]]) -> None:
    for promise, outcome in settled:
        if promise.cancelled():
            continue
        if isinstance(outcome, Exception):
            promise.set_exception(outcome)
        else:
            promise.set_result(outcome)


def _run(tx: Transaction, batch: list[_Write], skip_locked: bool) -> list[Any]:
    locked = tx.lock((write.operation_id for write in batch), skip_locked=skip_locked)
    free = {operation.operation_id for operation in locked}
    may_be_held = skip_locked and tx.connection.dialect.name != "sqlite"
    outcomes: list[Any] = []
    for write in batch:
        if may_be_held and write.operation_id not in free:
            outcomes.append(Blocked(write.operation_id))
            continue
        try:
            outcomes.append(write.work(tx))
        except (LeaseLost, NotFound) as refusal:
            # Both errors are raised before the work changes anything.
            outcomes.append(refusal)
    return outcomes
