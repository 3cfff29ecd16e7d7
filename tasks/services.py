"""What all the attempts on a worker share."""

import asyncio
from functools import cached_property

from holdover.config import Config
from holdover.ledger.database import Database
from holdover.ledger.writer import Writer
from holdover.tasks.boundaries import Witness
from holdover.tasks.loops import start_loop, stop_loop
from holdover.tasks.mcp.servers import Servers
from holdover.tasks.metrics import Metrics
from holdover.tasks.outages import Outages


class Services:
    def __init__(
        self, config: Config, database: Database, witness: Witness, metrics: Metrics | None = None
    ) -> None:
        self.config = config
        self.database = database
        self.witness = witness
        self.metrics = metrics or Metrics()
        self.writer = Writer(database)
        self.loop = start_loop("holdover-loop")
        self.servers = Servers(config, database)
        self.outages = Outages()
        # By loop and server.
        self.room_for_calls: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Semaphore] = {}

    @cached_property
    def spare_loop(self) -> asyncio.AbstractEventLoop:
        """For async code that calls a tool the sync way, and so blocks the main loop."""
        return start_loop("holdover-spare")

    def close(self) -> None:
        self.servers.close()
        self.writer.close()
        self.database.close()
        for loop in {self.loop, self.__dict__.get("spare_loop", self.loop)}:
            stop_loop(loop)
