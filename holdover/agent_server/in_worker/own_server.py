"""The API inside a worker, for its jobs. It needs the ledger, and no `holdover serve`."""

import asyncio
import threading
from typing import TYPE_CHECKING

from holdover.config import Config
from holdover.tasks.concurrency.loops import start_loop, stop_loop

if TYPE_CHECKING:
    from holdover.agent_server.app import Api


class OwnServer:
    """The API and its event loop, each started at its first use."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._api: Api | None = None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """The API's own event loop, as a job's sync client may block the loop of the jobs."""
        with self._lock:
            self._loop = self._loop or start_loop("holdover-own-server", runs_jobs=False)
            return self._loop

    @property
    def api(self) -> "Api":
        """The API, which only code on `loop` may use."""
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
