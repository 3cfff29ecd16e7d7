"""What all the attempts on a worker share."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from functools import cached_property

from holdover.config import Config
from holdover.ledger.database import Database
from holdover.ledger.writer import Writer
from holdover.tasks.loops import start_loop
from holdover.tasks.mcp.server import Server

_CLOSING_SECONDS = 5


@dataclass
class Services:
    config: Config
    database: Database
    writer: Writer
    loop: asyncio.AbstractEventLoop
    _servers: dict[tuple[str, asyncio.AbstractEventLoop], Server] = field(default_factory=dict)

    @cached_property
    def spare_loop(self) -> asyncio.AbstractEventLoop:
        """For async code that calls a tool the sync way, and so blocks the main loop."""
        return start_loop("holdover-spare")

    def server(self, name: str) -> Server:
        key = (name, asyncio.get_running_loop())
        if key not in self._servers:
            self._servers[key] = Server(name, self.config)
        return self._servers[key]

    def close(self) -> None:
        closing = [
            asyncio.run_coroutine_threadsafe(server.close(), loop)
            for (_, loop), server in self._servers.items()
        ]
        for future in closing:
            with contextlib.suppress(TimeoutError):
                future.result(_CLOSING_SECONDS)
        self.writer.close()
        self.database.close()
        for loop in {self.loop, self.__dict__.get("spare_loop", self.loop)}:
            loop.call_soon_threadsafe(loop.stop)
