"""Deletes the store's items whose time to live has passed. Reads leave them out until then."""

from holdover.ledger.connection.database import Database
from holdover.ledger.store import items
from holdover.periodic import PeriodicLoop
from holdover.telemetry.log import log

_PAUSE_SECONDS = 60


class StoreExpiry(PeriodicLoop):
    pauses_first = True

    def __init__(self, database: Database, worker: str) -> None:
        super().__init__("store-expiry", log.bind(worker=worker), _PAUSE_SECONDS)
        self._database = database

    def one_pass(self) -> int:
        return self._database.write(items.delete_expired)
