"""Renews leases and deletes old records, in threads that a blocked event loop cannot stop."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from holdover.periodic import PeriodicLoop
from holdover.servers import records
from holdover.servers.database import Database
from holdover.servers.lease_files import LeaseFiles
from holdover.telemetry.log import log

_PRUNE_EVERY_SECONDS = 3600


class Upkeep:
    def __init__(self, database: Database, lease_seconds: float, keep_seconds: float) -> None:
        self.lease_seconds = lease_seconds
        self.beat_seconds = lease_seconds / 10
        self._database = database
        self._keep_seconds = keep_seconds
        self._leases: dict[str, str] = {}
        self._loops: list[PeriodicLoop] = []
        url = database.engine.url
        self._files = LeaseFiles(str(url.database)) if url.get_backend_name() == "sqlite" else None

    def start(self) -> None:
        """Starts the loops. The first tool call does this, as threads do not survive a fork."""
        if not any(loop.is_running for loop in self._loops):
            self._loops = [
                _UpkeepLoop("renew leases", self._renew, self.beat_seconds),
                _UpkeepLoop("delete old records", self._prune, _PRUNE_EVERY_SECONDS),
            ]
            for loop in self._loops:
                loop.start()

    @contextmanager
    def renewing(self, lease: str, call_id: str) -> Iterator[None]:
        self._leases[lease] = call_id
        if self._files:
            self._files.create(lease)
        try:
            yield
        finally:
            del self._leases[lease]
            if self._files:
                self._files.remove(lease)

    def is_alive(self, lease: str) -> bool:
        """Whether a lease that has lapsed by the database is known to be held all the same."""
        if lease in self._leases:
            return True
        return self._files is not None and self._files.renewed_within(lease, self.lease_seconds)

    def _renew(self) -> None:
        leases = self._leases.copy()
        if self._files:
            for lease in leases:
                self._files.renew(lease)
        elif leases:
            self._database.transact(records.renew, leases, self.lease_seconds)

    def _prune(self) -> None:
        while self._database.transact(records.prune, self._keep_seconds):
            time.sleep(0.2)  # Lets other writers in.
        if self._files:
            self._files.prune(self._keep_seconds)


class _UpkeepLoop(PeriodicLoop):
    def __init__(self, what: str, work: Callable[[], None], pause_seconds: float) -> None:
        super().__init__(f"loop to {what}", log, pause_seconds)
        self._what = what
        self._work = work

    def one_pass(self) -> None:
        try:
            self._work()
        except SQLAlchemyError as error:
            log.warning("Could not %s: %s", self._what, error)
