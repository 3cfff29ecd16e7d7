"""Every worker sweeps, about once a second. There is no leader."""

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from holdover.errors import Unavailable
from holdover.ledger import lifecycle, queues
from holdover.ledger.connection.database import Blocked, Database
from holdover.ledger.execution import sweeps
from holdover.ledger.fleet import life_locks
from holdover.ledger.fleet.workers import Identity
from holdover.ledger.limits import admission
from holdover.ledger.sql.transaction import Transaction
from holdover.periodic import PeriodicLoop
from holdover.tasks.attempt.metrics import Metrics
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.telemetry.log import log
from holdover.workers.background_publisher import BackgroundPublisher

_PAUSE_SECONDS = 0.5
# Within a pause, a worker tries its neighbours' locks and its own this often, if any has jobs.
_GLANCE_SECONDS = 0.1
# A sweeper that has not seen the database for this long assumes that the others have not either.
_OUTAGE_SECONDS = 2.5
_TIME_TO_RENEW_SECONDS = 3
# A sweep spends at most this long on queueing a burst of due jobs behind their limits.
_LONGEST_SORTING_SECONDS = 1
# A row that stays locked for longer is left for the next sweep.
_LOCK_SECONDS = 0.25
_REPORT_AGAIN_SECONDS = 60


class Sweeper(PeriodicLoop):
    pauses_first = True

    def __init__(
        self,
        database: Database,
        publisher: BackgroundPublisher,
        identity: Identity,
        metrics: Metrics | None = None,
        renewing_seconds: Callable[[], float] = lambda: math.inf,
        on_lock_lost: Callable[[], None] = lambda: None,
    ) -> None:
        """`renewing_seconds` says how long ago this worker's own heartbeat or lock last failed."""
        super().__init__("sweeper", log.bind(worker=identity.name), _PAUSE_SECONDS)
        self._metrics = metrics or Metrics()
        self._database = database
        self._publisher = publisher
        self._identity = identity
        self._passes = itertools.cycle([self._quick_sweep, self.sweep])
        self._seen_at = steady_seconds()
        self._lenient_until = 0.0
        self._looks_until_roll_call = 0
        self._watched: list[str] = []
        self._is_glancing = False
        self._on_lock_lost = on_lock_lost
        self._queues = queues.served_by(identity.agents)
        self._sweeps_since_count = dict.fromkeys(self._queues, 0)
        self._lines: list[str] = []
        self._last_line = ""
        self._renewing_seconds = renewing_seconds
        self._reported_at: dict[str, float] = {}

    def start(self) -> None:
        self._database.write(sweeps.forget_old_workers)
        super().start()

    def one_pass(self) -> None:
        """Every pass looks for lost workers and wakes jobs. Every second one is a whole sweep."""
        next(self._passes)()

    def glance(self) -> None:
        """Between passes, look only for a freed lock."""
        try:
            if self._try_locks():
                self.recover_lost_workers()
        except Unavailable:
            self._seen_at, self._is_glancing = -math.inf, False

    def _try_locks(self) -> set[str]:
        """Returns the neighbours whose life locks are free, and tells the heartbeat if its own is.

        A worker whose lock's connection has gone silent learns of the loss only here.
        """
        freed = self._database.read(life_locks.freed, self._watched)
        if (me := self._identity.worker_id) in freed:
            self._watched.remove(me)
            self._on_lock_lost()
        return freed - {me}

    def _pause(self) -> None:
        ends_at = steady_seconds() + _PAUSE_SECONDS
        while self._is_glancing and ends_at - steady_seconds() > _GLANCE_SECONDS:
            if self._stopped.wait(_GLANCE_SECONDS):
                return
            with self._isolated("find lost workers"):
                self.glance()
        self._stopped.wait(ends_at - steady_seconds())

    def _quick_sweep(self) -> None:
        with self._isolated("wake"):
            self._each(sweeps.wake, self._database.read(sweeps.to_wake))
        self.recover_lost_workers()

    def sweep(self) -> None:
        with self._isolated("find lost workers"):
            self.recover_lost_workers()
        if self._seen_at == -math.inf:
            return
        due = self._what_is_due()
        self._each(sweeps.wake, due.get("woken", []))
        self._each(sweeps.expire, due.get("expired", []))
        self._each(sweeps.hand_over, due.get("handovers", []))
        self._each(lifecycle.admit, due.get("lines", []))
        self._each(sweeps.set_aside, due.get("stranded", []))
        for queue in due.get("queues", []):
            with self._isolated("publish"):
                self._publish_missing(queue)
        self._seen_at = steady_seconds()

    def recover_lost_workers(self) -> None:
        try:
            missing = self._database.read(self._missing_workers)
        except Unavailable:
            self._seen_at = -math.inf
            raise
        now = steady_seconds()
        if now - self._seen_at > _OUTAGE_SECONDS:
            self._lenient_until = now + _TIME_TO_RENEW_SECONDS
        self._seen_at = now
        if self._identity.worker_id in missing:
            with self._isolated("renew the leases"):
                self._try_locks()
        # Only the heartbeat notices a database that answers reads but refuses writes.
        if now < self._lenient_until or self._renewing_seconds() < _TIME_TO_RENEW_SECONDS:
            return
        for worker_id in missing:
            # This worker is alive, and its heartbeat is about to renew its lease.
            if worker_id != self._identity.worker_id:
                with self._isolated("recover a worker"):
                    self._recover(worker_id)

    def _recover(self, worker_id: str) -> None:
        lost = self._database.write(sweeps.recover_worker, worker_id)
        if lost and (lost.is_news or lost.attempts):
            self._log.warning("worker lost", lost=lost.name, jobs=len(lost.attempts))
            self._metrics.worker_lost(len(lost.attempts), is_news=lost.is_news)
            self._publisher.report_lost(lost)

    def _each(self, remedy: Callable[[Transaction, Any], None], rows: Sequence[Any]) -> None:
        """Applies `remedy` to all rows at once. If that fails, halving isolates the bad row."""
        if not rows:
            return
        with self._isolated(remedy.__name__) as failures:
            self._database.write(remedy, rows)
        if failures and (middle := len(rows) // 2):
            self._each(remedy, rows[:middle])
            self._each(remedy, rows[middle:])

    @contextlib.contextmanager
    def _isolated(self, step: str) -> Iterator[list[Exception]]:
        """Logs and swallows a step's error, so that a failing step never stops the others.

        It yields a list, to which it adds the error if a single row may have caused it.
        """
        failures: list[Exception] = []
        try:
            yield failures
        except Blocked as error:
            failures.append(error)
        except Exception as error:
            is_outage = isinstance(error, Unavailable)
            failures += [] if is_outage else [error]
            is_due = (
                steady_seconds() - self._reported_at.get(step, -math.inf) > _REPORT_AGAIN_SECONDS
            )
            if is_due and self._seen_at != -math.inf:  # The heartbeat reports a whole outage.
                self._reported_at[step] = steady_seconds()
                if is_outage:
                    self._log.warning("a step of the sweep must wait", step=step, error=str(error))
                else:
                    self._log.error("a step of the sweep failed", step=step, exc_info=True)

    def _run(self) -> None:
        with self._database.serving(lock_seconds=_LOCK_SECONDS):
            super()._run()

    def _missing_workers(self, tx: Transaction) -> list[str]:
        """Finds missing workers, usually by checking only a few neighbours.

        If every worker checked all the others, the cost would grow with the square of their number.
        A roll call of all workers follows when a neighbour is missing. To find a worker that no
        neighbour watches, each of N workers also holds a roll call about every N/2 checks.
        """
        self._looks_until_roll_call -= 1
        me = self._identity.worker_id
        near = sweeps.neighbourhood(tx, me)
        self._watched = [each.worker_id for each in near if each.holds_lock]
        self._is_glancing = len(near) > 1 and any(n.holds_lock and n.has_jobs for n in near)
        if self._looks_until_roll_call > 0 and not sweeps.missing_among(tx, near):
            return []
        missing = sweeps.missing_workers(tx)
        self._looks_until_roll_call = 0 if missing else random.randint(0, sweeps.count_living(tx))
        return missing

    def _what_is_due(self) -> dict[str, list[Any]]:
        """Runs all the queries in one transaction or, if that fails, each in its own."""
        looks: dict[str, Callable[[Transaction], list[Any]]] = {
            "woken": sweeps.to_wake,
            "expired": sweeps.out_of_time,
            "handovers": sweeps.handovers,
            "lines": self._lines_with_room,
            "stranded": lambda tx: sweeps.stranded(tx, self._lines),
            "queues": lambda tx: sweeps.queues_with_due(tx, self._queues),
        }
        with self._isolated("look"):
            return self._database.read(lambda tx: {name: look(tx) for name, look in looks.items()})
        due = {}
        for name, look in looks.items():
            with self._isolated("look"):
                due[name] = self._database.read(look)
        return due

    def _lines_with_room(self, tx: Transaction) -> list[str]:
        self._lines, self._last_line = admission.next_lines(tx, self._last_line)
        return admission.with_room(tx, self._lines)

    def _publish_missing(self, queue: str) -> None:
        if (length := self._publisher.length(queue)) is None:
            return
        self._sweeps_since_count[queue] += 1
        if self._sweeps_since_count[queue] < sweeps.sweeps_between_counts(length):
            return
        self._sweeps_since_count[queue] = 0
        until = steady_seconds() + _LONGEST_SORTING_SECONDS
        while missing := self._database.read(sweeps.unpublished, queue, length):
            if not self._database.write(sweeps.publish_again, missing) or steady_seconds() > until:
                return
