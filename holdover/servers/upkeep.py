"""Renews leases and deletes old records, in threads that a blocked event loop cannot stop."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from holdover.servers import records
from holdover.servers.database import Database
from holdover.servers.lease_files import LeaseFiles

_PRUNE_EVERY_SECONDS = 3600

log = logging.getLogger("holdover.servers")


class Upkeep:
    def __init__(self, database: Database, lease_seconds: float, keep_seconds: float) -> None:
        self.lease_seconds = lease_seconds
        self.beat_seconds = lease_seconds / 10
        self._database = database
        self._keep_seconds = keep_seconds
        self._leases: dict[str, str] = {}
        self._threads: list[threading.Thread] = []
        url = database.engine.url
        self._files = LeaseFiles(str(url.database)) if url.get_backend_name() == "sqlite" else None

    def start(self) -> None:
        """With the first call, as threads do not survive a server's fork."""
        if not any(thread.is_alive() for thread in self._threads):
            self._threads = [
                _every(self.beat_seconds, self._renew, "renew leases"),
                _every(_PRUNE_EVERY_SECONDS, self._prune, "delete old records"),
            ]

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


def _every(seconds: float, work: Callable[[], None], what: str) -> threading.Thread:
    def loop() -> None:
        while True:
            try:
                work()
            except SQLAlchemyError as error:
                log.warning("Could not %s: %s", what, error)
            time.sleep(seconds)

    thread = threading.Thread(target=loop, name=f"holdover: {what}", daemon=True)
    thread.start()
    return thread
