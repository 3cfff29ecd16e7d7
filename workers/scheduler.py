"""Every worker submits the config's schedules. The ledger decides which of them is first."""

import threading
from collections.abc import Mapping

from holdover.config.schedules import ScheduleConfig
from holdover.errors import HoldoverError, Unavailable
from holdover.ledger import schedules
from holdover.ledger.database import Database
from holdover.tasks.log import log

_PAUSE_SECONDS = 1


class Scheduler:
    """Apart from the sweeper, which must not wait for a thread that a producer has locked."""

    def __init__(
        self, database: Database, wanted: Mapping[str, ScheduleConfig], worker: str
    ) -> None:
        self._database = database
        self._wanted = wanted
        self._log = log.bind(worker=worker)
        self._stopped = threading.Event()

    def start(self) -> None:
        if self._wanted:
            threading.Thread(target=self._keep_time, name="holdover-scheduler", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def submit_due(self) -> None:
        for name in self._database.read(schedules.needing_attention, self._wanted):
            outcome = self._database.write(schedules.advance, name, self._wanted[name])
            if isinstance(outcome, HoldoverError):
                self._log.error("a tick was refused", schedule=name, error=str(outcome))
            elif outcome:
                self._log.info("tick submitted", schedule=name, operation_id=outcome)

    def _keep_time(self) -> None:
        while not self._stopped.is_set():
            try:
                self.submit_due()
            except Unavailable:  # The heartbeat reports that.
                pass
            except Exception:
                self._log.exception("the schedules could not be checked")
            self._stopped.wait(_PAUSE_SECONDS)
