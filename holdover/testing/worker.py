"""A worker in the test's process, which can crash, on a ledger whose waits can be skipped."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from holdover.config import Config
from holdover.ledger.connection.database import Database
from holdover.ledger.execution import attempts, sweeps
from holdover.ledger.fleet import workers
from holdover.ledger.sql.transaction import Transaction
from holdover.tasks.agents.building import Agents
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.fault_points import FaultPoints
from holdover.tasks.attempt.services import Services
from holdover.tasks.execution import execute

if TYPE_CHECKING:
    from sqlalchemy import Connection


class HurriedDatabase(Database):
    """Its clock jumps over a backoff."""

    _ahead = timedelta()

    def begin(self, connection: "Connection") -> Transaction:
        tx = super().begin(connection)
        tx.now += self._ahead
        return tx

    def skip_wait(self, operation_id: str) -> None:
        due_at, now = self.write(lambda tx: (tx.operation(operation_id).due_at, tx.now))
        if due_at and due_at > now:
            self._ahead += due_at - now


class Worker:
    def __init__(
        self,
        config: Config,
        database: Database,
        sources: dict[str, Any],
        fault_points: Callable[[Callable[[object], None]], FaultPoints],
    ) -> None:
        """`fault_points` is given the function that crashes this worker."""
        self.tool_names: set[str] = set()
        self._crashed: Future[None] = Future()
        self._database = database
        self._identity = workers.Identity("test", frozenset(sources), 1)
        self._services = Services(config, database, fault_points(self._crash))
        self._agents = Agents(config, self._services.servers, sources)
        self._attempt: Attempt | None = None
        database.write(workers.beat, self._identity, config.lease_seconds, False)

    @property
    def has_crashed(self) -> bool:
        return self._crashed.done()

    def run_attempt(self, operation_id: str) -> None:
        if claim := self._database.write(attempts.claim, operation_id, self._identity):
            self._attempt = Attempt(claim, self._services, self._identity.name, math.inf)
            running = asyncio.run_coroutine_threadsafe(
                execute(self._attempt, self._agents), self._services.loop
            )
            ends: list[Future[Any]] = [running, self._crashed]
            wait(ends, return_when=FIRST_COMPLETED)
            if not self.has_crashed:
                running.result()
            if self._attempt.tools:
                self.tool_names |= self._attempt.tools.names()

    def close(self) -> None:
        """If it had crashed, its job is recovered as any lost worker's is."""
        self._services.close()
        self._database.write(workers.stop, self._identity)
        self._database.write(sweeps.recover_worker, self._identity.worker_id)

    def _crash(self, _call: object) -> None:
        """From here on, nothing is written and nothing is sent."""
        self._services.writer.close()
        if self._attempt:
            self._attempt.valid_until = 0
        self._crashed.set_result(None)
