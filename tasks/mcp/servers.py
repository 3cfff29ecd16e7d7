"""The servers that a process has connected to: once for all, or once for each user."""

import asyncio
import contextlib
from collections import defaultdict
from contextlib import AbstractContextManager

from holdover.config import Config
from holdover.ledger.connection.database import Database
from holdover.tasks.concurrency.per_user import PerUser
from holdover.tasks.mcp.credentials import Credentials
from holdover.tasks.mcp.server import Server

_CLOSING_SECONDS = 5


class Servers:
    def __init__(self, config: Config, database: Database | None = None) -> None:
        """Only servers with `oauth` need the database."""
        self._config = config
        self._credentials = Credentials(config, database)
        self._shared: dict[tuple[str, asyncio.AbstractEventLoop], Server] = {}
        self._per_user = defaultdict[asyncio.AbstractEventLoop, PerUser[Server]](PerUser)

    def use(self, name: str, user: str | None) -> AbstractContextManager[Server]:
        """For use on the running loop."""

        def make() -> Server:
            return Server(name, self._config, self._credentials.of(name, user))

        loop = asyncio.get_running_loop()
        if self._config.servers[name].is_per_user:
            return self._per_user[loop].use((name, user), make)
        if (name, loop) not in self._shared:
            self._shared[name, loop] = make()
        return contextlib.nullcontext(self._shared[name, loop])

    def close(self) -> None:
        """From a thread that is none of the loops'."""
        closing = [
            asyncio.run_coroutine_threadsafe(server.close(), loop)
            for (_, loop), server in self._shared.items()
        ]
        closing += [
            asyncio.run_coroutine_threadsafe(kept.close(), loop)
            for loop, kept in self._per_user.items()
        ]
        for future in closing:
            with contextlib.suppress(TimeoutError):
                future.result(_CLOSING_SECONDS)
