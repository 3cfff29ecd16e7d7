"""Every worker sweeps, about once a second. There is no leader."""

import itertools
import threading

from holdover.broker.settings import QUEUES
from holdover.errors import Unavailable
from holdover.ledger import sweeps
from holdover.ledger.database import Database
from holdover.ledger.workers import Identity
from holdover.tasks.attempt import steady_seconds
from holdover.tasks.log import log
from holdover.workers.outbound import Outbound

# Lost workers are looked for twice in each sweep's time, so the second look after a cut finds
# the lease ended.
_PAUSE_SECONDS = sweeps.CUT_LEASE_SECONDS / 2
# A sweeper that has not seen the database for this long assumes that the others have not either.
_OUTAGE_SECONDS = 2.5
_TIME_TO_RENEW_SECONDS = 3


class Sweeper:
    def __init__(self, database: Database, outbound: Outbound, identity: Identity) -> None:
        self._database = database
        self._outbound = outbound
        self._identity = identity
        self._log = log.bind(worker=identity.name)
        self._stopped = threading.Event()
        self._seen_at = steady_seconds()
        self._lenient_until = 0.0

    def start(self) -> None:
        self._database.write(sweeps.forget_old_workers)
        threading.Thread(target=self._keep_sweeping, name="holdover-sweeper", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def sweep(self) -> None:
        self.recover_lost_workers()
        database = self._database
        if expired := database.read(sweeps.with_expired_questions):
            database.write(sweeps.expire_questions, expired)
        for queue in QUEUES:
            if not database.read(sweeps.has_due, queue):
                continue
            if (length := self._outbound.length(queue)) is None:
                continue
            if missing := database.read(sweeps.unpublished, queue, length, self._identity.agents):
                database.write(sweeps.publish_again, missing)
        self._seen_at = steady_seconds()

    def recover_lost_workers(self) -> None:
        missing = self._database.read(sweeps.missing_workers)
        now = steady_seconds()
        if now - self._seen_at > _OUTAGE_SECONDS:
            self._lenient_until = now + _TIME_TO_RENEW_SECONDS
        if now < self._lenient_until:
            return
        for worker_id in missing:
            if worker_id == self._identity.worker_id:
                continue  # It is not lost, and its heartbeat is about to say so.
            if lost := self._database.write(sweeps.recover_worker, worker_id):
                self._log.warning("worker lost", lost=lost.name, jobs=len(lost.attempts))
                self._outbound.report_lost(lost)

    def _keep_sweeping(self) -> None:
        passes = itertools.cycle([self.recover_lost_workers, self.sweep])
        while not self._stopped.wait(_PAUSE_SECONDS):
            try:
                next(passes)()
            except Unavailable:  # The heartbeat reports that.
                self._seen_at = float("-inf")
            except Exception:
                self._log.exception("a sweep failed")
