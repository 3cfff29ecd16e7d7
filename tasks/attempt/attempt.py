"""One stretch of an operation on this worker: what it knows, and whether it may go on."""

import asyncio
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from datetime import datetime, timedelta
from typing import Any, TypeVar

from holdover.ledger.execution.attempts import Claim
from holdover.tasks.attempt.services import Services
from holdover.tasks.calls.target import Target
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.tasks.concurrency.loops import running_loop
from holdover.tasks.endings.kinds import Halt
from holdover.tasks.replay.halts import Halts
from holdover.tasks.replay.paths import Paths
from holdover.tasks.replay.places import Places
from holdover.telemetry.log import log

T = TypeVar("T")
Started = Future[T] | asyncio.Future[T]


class Attempt:
    def __init__(self, claim: Claim, services: Services, worker: str, valid_until: float) -> None:
        self.claim = claim
        self.lease = claim.lease
        self.services = services
        self.settings = services.config.agents[claim.agent]
        self.log = log.bind(
            operation=self.lease.operation_id, attempt=self.lease.token, worker=worker
        )
        self.halts = Halts()
        self.paths = Paths()
        self.places = Places(self.lease.operation_id, claim.calls)
        # The agent's recorded tools by name, once its graph is built.
        self.targets: Mapping[str, Target] = {}
        # The heartbeat moves this on for as long as the ledger says that the lease is held.
        self.valid_until = valid_until
        self.stopped = asyncio.Event()
        self._began = steady_seconds()
        self._calls: set[Started[Any]] = set()

    def now(self) -> datetime:
        """The database's time: never ahead of it, and behind by no more than the claim took."""
        return self.claim.claimed_at + timedelta(seconds=steady_seconds() - self._began)

    def may_send(self) -> bool:
        return not self.stopped.is_set() and self.holds_lease()

    def holds_lease(self) -> bool:
        return steady_seconds() < self.valid_until

    def stop(self, halt: Halt) -> None:
        """Drop the graph where it is, and send nothing more. Calls in flight still finish."""
        self.halts.add("", halt)
        self.stopped.set()

    def start_call(
        self, call: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop
    ) -> Started[T]:
        """Run a call apart from the graph, so that nothing cuts it off before it is recorded."""
        is_here = loop is self.services.loop is running_loop()
        future = loop.create_task(call) if is_here else asyncio.run_coroutine_threadsafe(call, loop)
        self._calls.add(future)
        future.add_done_callback(self._calls.discard)
        return future

    async def finish_calls(self) -> None:
        while running := [call for call in list(self._calls) if not call.done()]:
            await asyncio.wait([asyncio.wrap_future(call) for call in running])
