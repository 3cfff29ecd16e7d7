"""A worker's writes: in order, sharing commits, and kept through an outage."""

import asyncio
import contextlib
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from holdover.errors import NotFound, Unavailable
from holdover.ledger.connection.database import CommitInDoubt, Database
from holdover.ledger.sql.transaction import Lease, LeaseLost, Transaction
from holdover.telemetry.log import log

P = ParamSpec("P")
T = TypeVar("T")
Subject = TypeVar("Subject", Lease, str)

_BUSY_BATCH, _LARGEST_BATCH = 3, 200
_GATHER_SECONDS_PER_WRITE, _LONGEST_GATHER_SECONDS = 0.001, 0.015
_OUTAGE_PAUSE_SECONDS = 0.25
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
        self._busy_since = self._batch_began = self._batch_ended = 0.0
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

    def close(self) -> None:
        """What is queued is still written. What comes later gets LeaseLost."""
        self._closed = True
        self._queue.put(None)

    def _enqueue(
        self, promise: _Promise, subject: Lease | str, work: Callable[[Transaction], Any]
    ) -> None:
        operation_id = subject if isinstance(subject, str) else subject.operation_id
        if self._closed:
            promise.set_exception(LeaseLost(operation_id))
        else:
            self._queue.put(_Write(operation_id, work, promise))

    def _serve(self) -> None:
        while True:
            waiting = [self._queue.get()]
            while len(waiting) < _LARGEST_BATCH and not self._queue.empty():
                waiting.append(self._queue.get())
            if batch := [write for write in waiting if write]:
                with self._leaving_gaps():
                    self._settle(batch)
            if len(batch) < len(waiting):
                return
            # A commit costs as much as many rows, so a busy worker lets its writes gather.
            if _BUSY_BATCH <= len(batch) < _LARGEST_BATCH:
                time.sleep(min(_LONGEST_GATHER_SECONDS, len(batch) * _GATHER_SECONDS_PER_WRITE))

    @contextlib.contextmanager
    def _leaving_gaps(self) -> Iterator[None]:
        now = time.monotonic()
        ample_seconds = min(_GAP_SECONDS, (self._batch_ended - self._batch_began) / 4)
        if now - self._batch_ended >= ample_seconds:
            self._busy_since = now
        yield
        self._batch_began, self._batch_ended = now, time.monotonic()
        is_long = self._batch_ended - self._busy_since > _LONGEST_STRETCH_SECONDS
        if is_long and self._database.engine.dialect.name == "sqlite":
            time.sleep(_GAP_SECONDS)

    def _settle(self, batch: list[_Write]) -> None:
        try:
            outcomes = self._commit(batch)
        except Exception as error:
            if len(batch) > 1:  # One job's bad row must not fail the others.
                for write in batch:
                    self._settle([write])
                return
            outcomes = [error]
        by_loop = defaultdict[Any, list[Any]](list)
        for (_, _, promise), outcome in zip(batch, outcomes, strict=True):
            loop = promise.get_loop() if isinstance(promise, asyncio.Future) else None
            by_loop[loop].append((promise, outcome))
        _keep(by_loop.pop(None, []))
        for loop, settled in by_loop.items():  # Each loop is woken once.
            with contextlib.suppress(RuntimeError):  # It has been closed.
                loop.call_soon_threadsafe(_keep, settled)

    def _commit(self, batch: list[_Write]) -> list[Any]:
        doubt: CommitInDoubt | None = None
        reported = False
        while True:
            try:
                if doubt and self._database.committed(doubt.transaction):
                    self._database.follow_up(doubt.transaction)
                    return list(doubt.value)
                doubt = None
                return self._database.write(_run, batch)
            except Unavailable as error:
                if isinstance(error, CommitInDoubt):
                    doubt = doubt or error
                if not reported:
                    log.warning("Holding %d writes. %s", len(batch), error)
                    reported = True
                time.sleep(_OUTAGE_PAUSE_SECONDS)


def _keep(settled: list[tuple[_Promise, Any]]) -> None:
    for promise, outcome in settled:
        if promise.cancelled():
            continue
        if isinstance(outcome, Exception):
            promise.set_exception(outcome)
        else:
            promise.set_result(outcome)


def _run(tx: Transaction, batch: list[_Write]) -> list[Any]:
    tx.lock(write.operation_id for write in batch)
    outcomes = []
    for write in batch:
        try:
            outcomes.append(write.work(tx))
        except (LeaseLost, NotFound) as refusal:  # Both come before the work changes anything.
            outcomes.append(refusal)
    return outcomes
