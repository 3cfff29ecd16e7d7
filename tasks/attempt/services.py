"""What all the attempts on a worker share."""

import asyncio
from functools import cached_property
from typing import ClassVar

from holdover.config import Config
from holdover.ledger.connection.database import Database
from holdover.ledger.connection.writer import Writer
from holdover.tasks.attempt.circuit_breaker import CircuitBreaker
from holdover.tasks.attempt.fault_points import FaultPoints
from holdover.tasks.attempt.metrics import Metrics
from holdover.tasks.concurrency.fair_share import FairShare
from holdover.tasks.concurrency.loops import running_loop, start_loop, stop_loop
from holdover.tasks.concurrency.other_loops import is_blocked
from holdover.tasks.mcp.servers import Servers


class Services:
    # The services of the workers that are running in this process.
    open: ClassVar[set["Services"]] = set()

    def __init__(
        self,
        config: Config,
        database: Database,
        fault_points: FaultPoints,
        metrics: Metrics | None = None,
    ) -> None:
        self.config = config
        self.database = database
        self.fault_points = fault_points
        self.metrics = metrics or Metrics()
        self.writer = Writer(database)
        self.loop = start_loop("holdover-loop")
        self.servers = Servers(config, database, self.loop)
        # Searches can be slow, and must leave connections for other jobs' checkpoints.
        self.room_for_searches = FairShare(in_all=3, for_each=2)
        self.breaker = CircuitBreaker()
        # The semaphores for `max_calls`, by event loop and server.
        self.room_for_calls: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Semaphore] = {}
        self.open.add(self)

    @cached_property
    def spare_loop(self) -> asyncio.AbstractEventLoop:
        """A second loop, for calls whose callers block the main loop, as `invoke` in async code
        does.
        """
        return start_loop("holdover-spare")

    def loop_to_wait_for(self) -> asyncio.AbstractEventLoop:
        """The main loop, unless it is the one whose thread would be waiting."""
        return self.spare_loop if running_loop() is self.loop else self.loop

    def loop_for_a_nodes_thread(self) -> asyncio.AbstractEventLoop:
        """The main loop, unless it is blocked, as by an async node that waits for this thread."""
        if (here := running_loop()) and here in (self.loop, self.spare_loop):
            return here
        probe = asyncio.run_coroutine_threadsafe(is_blocked(self.loop), self.spare_loop)
        return self.spare_loop if probe.result() else self.loop

    def close(self) -> None:
        self.open.discard(self)
        self.servers.close()
        self.writer.close()
        self.database.close()
        for loop in {self.loop, self.__dict__.get("spare_loop", self.loop)}:
            stop_loop(loop)
