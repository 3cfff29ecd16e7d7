"""Renews the worker's leases, from a thread of its own, so that a busy loop loses none."""

import math
import os
import threading

from holdover.errors import Unavailable
from holdover.ledger.execution import attempts
from holdover.ledger.execution.sweeps import CUT_LEASE_SECONDS
from holdover.ledger.fleet import workers
from holdover.ledger.fleet.life_locks import life_lock
from holdover.ledger.fleet.restores import WorkerShutOut
from holdover.ledger.fleet.workers import Identity
from holdover.periodic import PeriodicLoop
from holdover.tasks.attempt.services import Services
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.telemetry.log import log
from holdover.workers.roster import Roster

_LONGEST_PAUSE_SECONDS = 5
_OUTAGE_PAUSE_SECONDS = 0.1
_SLOWEST_WRITE_SECONDS = 5


class Heartbeat(PeriodicLoop):
    pauses_first = True

    def __init__(self, services: Services, identity: Identity, roster: Roster) -> None:
        pause_seconds = min(services.config.lease_seconds / 3, _LONGEST_PAUSE_SECONDS)
        super().__init__("heartbeat", log.bind(worker=identity.name), pause_seconds)
        self._services = services
        self._identity = identity
        self._roster = roster
        self._lock = life_lock(services.database, identity.worker_id)
        self._beating = threading.Lock()
        # This is a second lock, because a heartbeat holds the first while its connection hangs.
        self._standing_in = threading.Lock()
        self._closed = threading.Event()
        self._has_lost_lock = False
        self._is_failing = False
        self._failed_at = -math.inf
        self.valid_until = 0.0

    @property
    def is_renewing(self) -> bool:
        return not self._is_failing and steady_seconds() < self.valid_until

    @property
    def are_writes_stuck(self) -> bool:
        patience = max(self._services.config.lease_seconds / 2, _SLOWEST_WRITE_SECONDS)
        return self._services.writer.stuck_seconds > patience

    def renewing_seconds(self) -> float:
        return steady_seconds() - self._failed_at

    def start(self) -> None:
        self.beat()
        super().start()

    def stop(self) -> None:
        super().stop()
        for renewing in (self._beating, self._standing_in):
            if renewing.acquire(timeout=1):  # A renewal under way would undo the worker's sign-off.
                renewing.release()

    def close(self) -> None:
        """Free the life lock, which tells the others that this worker will write no more."""
        self._closed.set()

    def one_pass(self) -> None:
        with self._beating:
            if self._stopped.is_set():
                return
            try:
                self._require_writes()
                # The leases are renewed first, because retaking the lock may wait for a new
                # connection.
                if self._has_lost_lock:
                    self._renew(holds_lock=False)
                    self._lock.release()
                    self._has_lost_lock = False
                self.beat()
                self._is_failing = False
            except WorkerShutOut:
                self._log.error("the ledger was restored after this worker began, so it exits")
                os._exit(1)
            except Exception as error:
                if not self._is_failing:
                    trace = not isinstance(error, Unavailable)
                    self._log.warning("no heartbeat", error=str(error), exc_info=trace)
                self._is_failing, self._failed_at = True, steady_seconds()

    def renew_without_lock(self) -> None:
        """Renews the leases when the sweeper finds the life lock free.

        The next heartbeat retakes it.
        """
        self._expect_cut()
        with self._standing_in:
            if not self._stopped.is_set():
                self._require_writes()
                self._renew(holds_lock=False)

    def _require_writes(self) -> None:
        """Raises Unavailable if writes are stuck, as only a worker that can progress may renew."""
        if self.are_writes_stuck:
            stuck = self._services.writer.stuck_seconds
            raise Unavailable(f"This worker's writes have been stuck for {stuck:.0f} s.")

    def beat(self) -> None:
        self._renew(holds_lock=self._lock.hold())

    def _renew(self, *, holds_lock: bool) -> None:
        services, seconds = self._services, self._services.config.lease_seconds
        known, began = self._roster.attempts(), steady_seconds()
        held = services.database.write(workers.beat, self._identity, seconds, holds_lock)
        # The lock was lost during the write, which may have undone a renewal without the lock.
        if holds_lock and self._has_lost_lock:
            self._expect_cut()
            self._renew(holds_lock=False)
            return
        self.valid_until = began + seconds
        for attempt in self._roster.attempts():
            if attempt.lease in held:
                attempt.valid_until = self.valid_until
            elif attempt in known:
                attempt.valid_until = 0
                services.loop.call_soon_threadsafe(attempt.drop)
        live = self._roster.operation_ids()
        for lease in held:
            if lease.operation_id not in live:
                message = "The attempt could not record how it ended. Its worker's log says why."
                patience = services.config.retry_for_seconds
                services.writer.submit(attempts.back_off, lease, message, 0, patience)

    @property
    def _next_pause_seconds(self) -> float:
        return (
            _OUTAGE_PAUSE_SECONDS
            if self._is_failing or self._has_lost_lock
            else self._pause_seconds
        )

    def _pause(self) -> None:
        """Sleeps, but wakes early if the life lock is lost, so that the worker renews in time."""
        if self._lock.watch(self._next_pause_seconds):
            self._expect_cut()

    def _expect_cut(self) -> None:
        """Shortens the attempts' validity, because another worker may now cut their leases.

        Whatever freed this worker's lock may have freed the others' too, so its sweeper gives them
        time to renew.
        """
        self._has_lost_lock, self._failed_at = True, steady_seconds()
        # Half of the cut lease is allowed for the time that it took to notice the loss.
        self.valid_until = min(self.valid_until, self._failed_at + CUT_LEASE_SECONDS / 2)
        for attempt in self._roster.attempts():
            attempt.valid_until = min(attempt.valid_until, self.valid_until)

    def _run(self) -> None:
        with self._services.database.serving():
            super()._run()
        self._closed.wait()
        self._lock.release()
