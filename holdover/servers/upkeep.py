"""Renews leases and deletes old records, in a thread that a blocked event loop cannot stop."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from holdover.servers import records
from holdover.servers.database import Database

_PRUNE_EVERY_SECONDS = 3600

log = logging.getLogger("holdover.servers")


class Upkeep:
    def __init__(self, database: Database, lease_seconds: float, keep_seconds: float) -> None:
        self.lease_seconds = lease_seconds
        self.beat_seconds = lease_seconds / 10
        self._database = database
        self._keep_seconds = keep_seconds
        self._leases: dict[str, str] = {}
        self._prune_at = 0.0
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if self._thread is None or not self._thread.is_alive():
            self._thread = threading.Thread(target=self._loop, name="holdover-upkeep", daemon=True)
            self._thread.start()

    @contextmanager
    def renewing(self, lease: str, call_id: str) -> Iterator[None]:
        self._leases[lease] = call_id
        try:
            yield
        finally:
            del self._leases[lease]

    def _loop(self) -> None:
        while True:
            time.sleep(self.beat_seconds)
            try:
                self._beat()
            except SQLAlchemyError as error:
                log.warning("Could not renew leases or delete old records: %s", error)

    def _beat(self) -> None:
        if leases := self._leases.copy():
            self._database.transact(records.renew, leases, self.lease_seconds)
        if time.monotonic() >= self._prune_at:
            has_more = self._database.transact(records.prune, self._keep_seconds)
            self._prune_at = 0 if has_more else time.monotonic() + _PRUNE_EVERY_SECONDS
