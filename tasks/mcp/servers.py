"""The servers that a process has connected to."""

import asyncio
import contextlib

from holdover.config import Config
from holdover.tasks.mcp.server import Server

_CLOSING_SECONDS = 5


class Servers:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._open: dict[tuple[str, asyncio.AbstractEventLoop], Server] = {}

    def get(self, name: str) -> Server:
        """For use on the running loop."""
        key = (name, asyncio.get_running_loop())
        if key not in self._open:
            self._open[key] = Server(name, self._config)
        return self._open[key]

    def close(self) -> None:
        """From a thread that is none of the loops'."""
        closing = [
            asyncio.run_coroutine_threadsafe(server.close(), loop)
            for (_, loop), server in self._open.items()
        ]
        for future in closing:
            with contextlib.suppress(TimeoutError):
                future.result(_CLOSING_SECONDS)
