"""Prunes the threads whose time to live has passed, and erases what is left of deleted ones."""

from holdover.config.langgraph.storage import ThreadTtl
from holdover.errors import Unavailable
from holdover.ledger.agent_server import deleting
from holdover.ledger.connection.database import Database
from holdover.periodic import PeriodicLoop
from holdover.telemetry.log import log

_LONGEST_PAUSE_SECONDS = 60
_SHORTEST_PAUSE_SECONDS = 1


class ThreadExpiry(PeriodicLoop):
    pauses_first = True

    def __init__(self, database: Database, settings: ThreadTtl, worker: str) -> None:
        seconds = min(settings.sweep_interval_minutes * 60, _LONGEST_PAUSE_SECONDS)
        pause = max(seconds, _SHORTEST_PAUSE_SECONDS)
        super().__init__("thread-expiry", log.bind(worker=worker), pause)
        self._database = database
        self._most = settings.sweep_limit

    def one_pass(self) -> int:
        checked = 0
        for thread in self._database.read(deleting.due, self._most):
            if self._stopped.is_set():
                break
            try:
                deleting.check(self._database, thread)
            except Unavailable:  # The next pass tries again.
                continue
            checked += 1
        return checked
