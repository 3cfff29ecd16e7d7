"""The API inside a worker, for its jobs. It needs the ledger, and no `holdover serve`."""

import asyncio
import threading
from typing import TYPE_CHECKING

from holdover.config import Config
from holdover.tasks.concurrency.loops import start_loop, stop_loop

if TYPE_CHECKING:
    from holdover.agent_server.app import Api


class OwnServer:
    """It costs nothing until it is first used."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._api: Api | None = None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """Its own, as a job's sync client may block the loop of the jobs."""
        with self._lock:
            self._loop = self._loop or start_loop("holdover-own-server", runs_jobs=False)
            return self._loop

    @property
    def api(self) -> "Api":
        """Only for code on `loop`."""
        if self._api is None:
            from holdover.agent_server.app import Api
            from holdover.producers.web.site import Site

            site = Site(self._config)
            try:
                self._api = Api(site)
            except BaseException:
                site.backend.close()
                raise
        return self._api

    def close(self) -> None:
        if self._loop:
            stop_loop(self._loop)
        if self._api:
            self._api.site.backend.close()
