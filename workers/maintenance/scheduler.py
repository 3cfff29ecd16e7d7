"""Every worker submits the config's schedules. The ledger decides which of them is first."""

from collections.abc import Mapping

from holdover.config.schedules import ScheduleConfig
from holdover.errors import HoldoverError
from holdover.ledger.connection.database import Blocked, Database
from holdover.ledger.requests import schedules
from holdover.periodic import PeriodicLoop
from holdover.telemetry.log import log

PAUSE_SECONDS = 1
# The wait for a lock is short, because the other schedules wait meanwhile.
LOCK_SECONDS = 0.1


class Scheduler(PeriodicLoop):
    """Runs separately from the sweeper, which must not wait for a conversation that is locked."""

    def __init__(
        self, database: Database, wanted: Mapping[str, ScheduleConfig], worker: str
    ) -> None:
        super().__init__("scheduler", log.bind(worker=worker), PAUSE_SECONDS)
        self._database = database
        self._wanted = wanted

    def one_pass(self) -> int:
        submitted = 0
        for name in self._database.read(schedules.needing_attention, self._wanted):
            try:
                with self._database.serving(lock_seconds=LOCK_SECONDS):
                    outcome = self._database.write(schedules.advance, name, self._wanted[name])
            except Blocked:  # The next pass tries again.
                continue
            if isinstance(outcome, HoldoverError):
                self._log.error("a tick was refused", schedule=name, error=str(outcome))
            elif outcome:
                self._log.info("tick submitted", schedule=name, operation=outcome)
                submitted += 1
        return submitted
