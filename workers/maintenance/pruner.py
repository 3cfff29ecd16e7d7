"""With `retention_days`, every worker prunes. Each skips the rows that another has locked."""

import random
from datetime import timedelta

from holdover.config import Config
from holdover.ledger.connection.database import Database
from holdover.ledger.retention import passes
from holdover.periodic import PeriodicLoop
from holdover.telemetry.log import log

_PAUSE_SECONDS = 60


class Pruner(PeriodicLoop):
    """Runs separately from the sweeper, which must not wait for a long pass."""

    def __init__(self, database: Database, config: Config, worker: str) -> None:
        # The pause is random, so that workers that start together do not stay in step.
        super().__init__(
            "pruner", log.bind(worker=worker), random.uniform(0.5, 1.5) * _PAUSE_SECONDS
        )
        self._database = database
        self._config = config

    def one_pass(self) -> int:
        """Returns how many operations it pruned."""
        if (days := self._config.retention_days) is None:
            return 0
        rules, pruned = passes.rules_for(self._database, self._config, timedelta(days=days)), 0
        for count in passes.prune(self._database, rules):
            pruned += count
            if self._stopped.is_set():
                break
        if pruned:
            self._log.info("operations pruned", count=pruned)
        return pruned
