"""A worker in the test's process, which can crash, on a ledger whose waits can be skipped."""

import asyncio
import functools
import math
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from holdover.agent_server.in_worker.jobs import JobRequests
from holdover.agent_server.in_worker.own_server import OwnServer
from holdover.agent_server.loopback import doors
from holdover.agent_server.loopback.sdk import redirect_clients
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
    import httpx
    from sqlalchemy import Connection

_LOOK_FOR_RUNS_SECONDS = 0.05


class HurriedDatabase(Database):
    """A ledger whose clock can jump over a backoff, a sleep or a timeout."""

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
        # Several run only while a job waits for a run that it began with `get_client()`.
        self._attempts: list[Attempt] = []
        self._awaited_runs: list[str] = []
        self._own_server = OwnServer(config)
        if config.langgraph:
            redirect_clients()
        database.write(workers.beat, self._identity, config.lease_seconds, False)

    @property
    def has_crashed(self) -> bool:
        return self._crashed.done()

    def run_attempt(self, operation_id: str, on_claim: Callable[[Claim], None]) -> None:
        if claim := self._database.write(attempts.claim, operation_id, self._identity):
            on_claim(claim)
            attempt = Attempt(claim, self._services, self._identity.name, math.inf)
            self._attempts.append(attempt)
            with doors.leading_to(functools.partial(self._door_for, attempt)):
                running = asyncio.run_coroutine_threadsafe(
                    execute(attempt, self._agents_for(claim.agent)), self._services.loop
                )
            ends: list[Future[Any]] = [running, self._crashed]
            while not wait(ends, _LOOK_FOR_RUNS_SECONDS, FIRST_COMPLETED).done:
                if self._awaited_runs:
                    self.run_attempt(self._awaited_runs.pop(0), on_claim)
            self._attempts.remove(attempt)
            if not self.has_crashed:
                running.result()
            if attempt.tools:
                self.tool_names |= attempt.tools.names()

    def _door_for(self, attempt: Attempt, request: "httpx.Request") -> doors.Door:
        """Runs only the runs that the job awaits. Any other could start the same script again."""
        is_awaited = request.url.path.endswith(("/wait", "/join", "/stream"))
        on_run = self._awaited_runs.append if is_awaited else lambda _: None
        return JobRequests(self._own_server, attempt, on_run).door_for(request)

    def close(self) -> None:
        """Stops the worker. After a crash, its job is recovered as a lost worker's would be."""
        self._own_server.close()
        self._services.close()
        self._database.write(workers.stop, self._identity)
        self._database.write(sweeps.recover_worker, self._identity.worker_id)

    def _crash(self, _call: object) -> None:
        """From here on, nothing is written and nothing is sent."""
        self._services.writer.close()
        for attempt in self._attempts:
            attempt.valid_until = 0
            self._services.loop.call_soon_threadsafe(attempt.stopped.set)
        self._crashed.set_result(None)
