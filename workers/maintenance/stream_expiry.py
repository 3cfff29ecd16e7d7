"""Deletes the streams of jobs that ended an hour ago."""

from holdover.ledger.connection.database import Database
from holdover.ledger.streams import expiry
from holdover.periodic import PeriodicLoop
from holdover.telemetry.log import log

_PAUSE_SECONDS = 60


class StreamExpiry(PeriodicLoop):
    pauses_first = True

    def __init__(self, database: Database, worker: str) -> None:
        super().__init__("stream-expiry", log.bind(worker=worker), _PAUSE_SECONDS)
        self._database = database

    def one_pass(self) -> int:
        return self._database.write(expiry.delete_expired)
