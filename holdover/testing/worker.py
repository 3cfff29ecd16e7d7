"""A worker in the test's process, which can crash, on a ledger whose waits can be skipped."""

import asyncio
import functools
import math
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from holdover.config import Config
from holdover.ledger.connection.database import Database
from holdover.ledger.execution import attempts, sweeps
from holdover.ledger.execution.attempts import Claim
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
    """Its clock jumps over a backoff, a sleep or a timeout."""

    skipped = timedelta()

    def begin(self, connection: "Connection") -> Transaction:
        tx = super().begin(connection)
        tx.now += self.skipped
        return tx

    def due_at(self, operation_id: str) -> datetime | None:
        return self.write(lambda tx: tx.operation(operation_id).due_at)

    def skip_to(self, moment: datetime) -> None:
        self.skipped += max(timedelta(), moment - self.read(lambda tx: tx.now))


class Worker:
    def __init__(
        self,
        config: Config,
        database: Database,
        source_of: Callable[[str], Any],
        fault_points: Callable[[Callable[[object], None]], FaultPoints],
    ) -> None:
        """`fault_points` is given the function that crashes this worker."""
        self.tool_names: set[str] = set()
        self._crashed: Future[None] = Future()
        self._database = database
        self._identity = workers.Identity("test", frozenset(config.agents), 1)
        self._services = Services(config, database, fault_points(self._crash))
        # An agent is loaded when a job needs it, as another's model may lack its key in a test.
        self._agents_for = functools.cache(
            lambda name: Agents(config, self._services.servers, {name: source_of(name)})
        )
        self._attempt: Attempt | None = None
        database.write(workers.beat, self._identity, config.lease_seconds, False)

    @property
    def has_crashed(self) -> bool:
        return self._crashed.done()

    def run_attempt(self, operation_id: str, on_claim: Callable[[Claim], None]) -> None:
        if claim := self._database.write(attempts.claim, operation_id, self._identity):
            on_claim(claim)
            self._attempt = Attempt(claim, self._services, self._identity.name, math.inf)
            running = asyncio.run_coroutine_threadsafe(
                execute(self._attempt, self._agents_for(claim.agent)), self._services.loop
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
            self._services.loop.call_soon_threadsafe(self._attempt.stopped.set)
        self._crashed.set_result(None)
