"""Gives Flower access to the ledger, which holds the details that never reach the broker."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from holdover.broker.publisher import Publisher
from holdover.config import Config
from holdover.errors import HoldoverError
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.ledger.fleet import outcomes
from holdover.ledger.fleet.outcomes import Outcome, RunningTask
from holdover.ledger.requests import controls
from holdover.ledger.sql.transaction import Transaction
from holdover.telemetry.log import log

T = TypeVar("T")

_PATIENCE_SECONDS = 5


class Ledger:
    """Connects on first use, because Flower must also serve while the ledger is unreachable."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._database: Database | None = None
        # Reads from a ledger that hangs must not use up Flower's threads.
        self._reader = ThreadPoolExecutor(1, thread_name_prefix="holdover-ledger")
        self.is_failing = False

    async def outcomes(self, operation_of: Mapping[str, str]) -> dict[str, Outcome] | None:
        """Returns each task's outcome by its ID, or None while the ledger cannot be read."""
        if not operation_of:
            return {}
        return await self._read(lambda tx: outcomes.of_tasks(tx, operation_of))

    async def running_tasks(self) -> list[RunningTask] | None:
        return await self._read(outcomes.running_tasks)

    async def _read(self, work: Callable[[Transaction], T]) -> T | None:
        reading = self._reader.submit(lambda: self._open().read(work))
        try:
            found = await asyncio.wait_for(asyncio.wrap_future(reading), _PATIENCE_SECONDS)
        except (HoldoverError, TimeoutError) as error:
            if not self.is_failing:
                log.warning(
                    "Flower cannot read the ledger. %s", str(error) or "The read timed out."
                )
            self.is_failing = True
            return None
        self.is_failing = False
        return found

    async def cancel(self, operation_id: str, by: str) -> None:
        await asyncio.to_thread(lambda: self._open().write(controls.cancel, operation_id, None, by))

    def _open(self) -> Database:
        if self._database is None:
            self._database = Database(self._config, Publisher(self._config).publish)
        schema.require_current(self._database)
        return self._database
