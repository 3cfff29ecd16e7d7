"""With `retention_days`, every worker prunes. They pass over each other's rows."""

import random
import threading
from datetime import timedelta

from holdover.config import Config
from holdover.errors import Unavailable
from holdover.ledger import retention
from holdover.ledger.database import Database
from holdover.tasks.log import log

_PAUSE_SECONDS = 60


class Pruner:
    """Apart from the sweeper, which must not wait for a long pass."""

    def __init__(self, database: Database, config: Config, worker: str) -> None:
        self._database = database
        self._config = config
        self._log = log.bind(worker=worker)
        self._stopped = threading.Event()

    def start(self) -> None:
        if self._config.retention_days is not None:
            threading.Thread(target=self._keep_pruning, name="holdover-pruner", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def prune(self) -> int:
        """One pass. Returns how many operations it pruned."""
        if (days := self._config.retention_days) is None:
            return 0
        rules, pruned = retention.rules_for(self._database, self._config, timedelta(days=days)), 0
        for count in retention.prune(self._database, rules):
            pruned += count
            if self._stopped.is_set():
                break
        if pruned:
            self._log.info("operations pruned", count=pruned)
        return pruned

    def _keep_pruning(self) -> None:
        while not self._stopped.is_set():
            try:
                self.prune()
            except Unavailable:  # The heartbeat reports that.
                pass
            except Exception:
                self._log.exception("old operations could not be pruned")
            self._stopped.wait(random.uniform(0.5, 1.5) * _PAUSE_SECONDS)
