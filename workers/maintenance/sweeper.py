"""Every worker sweeps, about once a second. There is no leader."""

import itertools
import random

from holdover.errors import Unavailable
from holdover.ledger import lifecycle, queues
from holdover.ledger.connection.database import Database
from holdover.ledger.execution import sweeps
from holdover.ledger.fleet.workers import Identity
from holdover.ledger.limits import admission
from holdover.ledger.sql.transaction import Transaction
from holdover.periodic import PeriodicLoop
from holdover.tasks.attempt.metrics import Metrics
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.telemetry.log import log
from holdover.workers.background_publisher import BackgroundPublisher

# Lost workers are looked for twice in each sweep's time, so the second look after a cut finds
# the lease ended.
_PAUSE_SECONDS = sweeps.CUT_LEASE_SECONDS / 2
# A sweeper that has not seen the database for this long assumes that the others have not either.
_OUTAGE_SECONDS = 2.5
_TIME_TO_RENEW_SECONDS = 3
# For putting many jobs that have come due into their lines.
_LONGEST_SORTING_SECONDS = 1


class Sweeper(PeriodicLoop):
    pauses_first = True

    def __init__(
        self,
        database: Database,
        publisher: BackgroundPublisher,
        identity: Identity,
        metrics: Metrics | None = None,
    ) -> None:
        super().__init__("sweeper", log.bind(worker=identity.name), _PAUSE_SECONDS)
        self._metrics = metrics or Metrics()
        self._database = database
        self._publisher = publisher
        self._identity = identity
        self._passes = itertools.cycle([self.recover_lost_workers, self.sweep])
        self._seen_at = steady_seconds()
        self._lenient_until = 0.0
        self._looks_until_roll_call = 0
        self._queues = queues.served_by(identity.agents)
        self._sweeps_since_count = dict.fromkeys(self._queues, 0)
        self._last_line = ""

    def start(self) -> None:
        self._database.write(sweeps.forget_old_workers)
        super().start()

    def one_pass(self) -> None:
        """Every pass looks for lost workers, and every second one is a whole sweep."""
        try:
            next(self._passes)()
        except Unavailable:
            self._seen_at = float("-inf")
            raise

    def sweep(self) -> None:
        self.recover_lost_workers()
        expired, lines, stranded, waiting = self._database.read(self._what_is_due)
        if expired:
            self._database.write(sweeps.expire, expired)
        if lines:
            self._database.write(lifecycle.admit, lines)
        if stranded:
            self._database.write(sweeps.set_aside, stranded)
        for queue in waiting:
            self._publish_missing(queue)
        self._seen_at = steady_seconds()

    def recover_lost_workers(self) -> None:
        missing = self._database.read(self._missing_workers)
        now = steady_seconds()
        if now - self._seen_at > _OUTAGE_SECONDS:
            self._lenient_until = now + _TIME_TO_RENEW_SECONDS
        if now < self._lenient_until:
            return
        for worker_id in missing:
            if worker_id == self._identity.worker_id:
                continue  # It is not lost, and its heartbeat is about to say so.
            lost = self._database.write(sweeps.recover_worker, worker_id)
            if lost and (lost.is_news or lost.attempts):
                self._log.warning("worker lost", lost=lost.name, jobs=len(lost.attempts))
                self._metrics.worker_lost(len(lost.attempts), is_news=lost.is_news)
                self._publisher.report_lost(lost)

    def _missing_workers(self, tx: Transaction) -> list[str]:
        """Watch a few neighbours, as the cost of all watching all grows with their square.

        A roll call of all follows when a neighbour is missing. For what no neighbour sees, each
        of N workers also holds one about every N/2 looks.
        """
        self._looks_until_roll_call -= 1
        me = self._identity.worker_id
        if self._looks_until_roll_call > 0 and not sweeps.misses_a_neighbour(tx, me):
            return []
        missing = sweeps.missing_workers(tx)
        self._looks_until_roll_call = 0 if missing else random.randint(0, sweeps.count_living(tx))
        return missing

    def _what_is_due(self, tx: Transaction) -> tuple[list[str], ...]:
        lines, self._last_line = admission.next_lines(tx, self._last_line)
        return (
            sweeps.out_of_time(tx),
            admission.with_room(tx, lines),
            sweeps.stranded(tx, lines),
            sweeps.queues_with_due(tx, self._queues),
        )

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
