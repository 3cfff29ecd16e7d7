"""Every worker ticks the crons of the Agent Server's API. The ledger decides which is first."""

from datetime import datetime

from holdover.errors import HoldoverError, Unavailable
from holdover.ledger.agent_server import crons
from holdover.ledger.connection.database import Blocked, Database
from holdover.periodic import PeriodicLoop
from holdover.telemetry.log import log
from holdover.workers.maintenance.scheduler import LOCK_SECONDS, PAUSE_SECONDS


class CronTicker(PeriodicLoop):
    def __init__(self, database: Database, worker: str) -> None:
        super().__init__("cron-ticker", log.bind(worker=worker), PAUSE_SECONDS)
        self._database = database

    def one_pass(self) -> int:
        """Returns how many runs it started."""
        started = 0
        for cron_id, at in self._database.read(crons.due):
            try:
                started += self._tick(cron_id, at)
            except Blocked:  # The next pass tries again.
                continue
            except Unavailable:
                raise
            except Exception:
                self._log.exception("a cron cannot be moved on", cron=cron_id)
        return started

    def _tick(self, cron_id: str, at: datetime) -> bool:
        try:
            with self._database.serving(lock_seconds=LOCK_SECONDS):
                run = self._database.write(crons.tick, cron_id, at)
        except Unavailable:
            raise
        except Exception as error:  # The tick might be refused for ever, so it is skipped.
            if self._database.write(crons.spend, cron_id, at):
                cause = str(error) if isinstance(error, HoldoverError) else type(error).__name__
                self._log.error("a tick was refused", cron=cron_id, error=cause)
            return False
        if run:
            self._log.info("tick submitted", cron=cron_id, operation=run.operation_id)
        return run is not None
