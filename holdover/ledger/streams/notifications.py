"""Hears from PostgreSQL which jobs have streamed. What it misses, the listener's poll finds."""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from holdover.ledger.connection.database import Database
from holdover.ledger.connection.engines import is_pooled
from holdover.ledger.streams.batches import CHANNEL
from holdover.periodic import PeriodicLoop
from holdover.telemetry.log import log

_RECONNECT_SECONDS = 1
_STOPS_WITHIN_SECONDS = 0.5
_PROBE_SECONDS = 10


class Notifications(PeriodicLoop):
    def __init__(self, database: Database, on_tags: Callable[[list[str]], None]) -> None:
        super().__init__("notifications", log, _RECONNECT_SECONDS)
        self._database, self._on_tags = database, on_tags

    def one_pass(self) -> None:
        """Listen for as long as one connection lasts."""
        import psycopg  # psycopg is slow to load, and SQLite does not need it.

        try:
            with self._database.engine.connect() as connection:
                if is_pooled(connection):  # A pooler would not pass notifications on.
                    self.stop()
                    return
                driver = connection.connection.driver_connection
                try:
                    self._listen(driver)
                finally:
                    connection.invalidate()
        except (psycopg.Error, SQLAlchemyError):  # The poll meets the outage too, and reports it.
            pass

    def _listen(self, driver: Any) -> None:
        driver.autocommit = True
        while not self._stopped.is_set():
            # Repeating LISTEN finds a connection that has gone silent.
            driver.execute(f"LISTEN {CHANNEL}")
            probe_at = time.monotonic() + _PROBE_SECONDS
            while time.monotonic() < probe_at and not self._stopped.is_set():
                for notification in driver.notifies(timeout=_STOPS_WITHIN_SECONDS):
                    self._on_tags(notification.payload.split())
