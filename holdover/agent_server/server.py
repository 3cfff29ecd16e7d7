"""What every request of the API shares."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, ParamSpec, TypeVar

from fastapi import Depends, Request

from holdover.agent_server.graphs import Graphs
from holdover.errors import Unavailable
from holdover.ledger.connection.database import Work
from holdover.producers.web.site import Site
from holdover.tasks.agents.store import Stores
from holdover.tasks.concurrency.fair_share import FairShare

P = ParamSpec("P")
T = TypeVar("T")

_OUTAGE_PAUSE_SECONDS = 1


class Server:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.config = site.config
        self.database = site.database
        self.graphs = Graphs(site.config)
        self.stores = Stores(site.config)
        # The store's searches can be slow, and must leave connections for other requests.
        self.room_for_searches = FairShare(in_all=3, for_each=2)

    async def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(self.database.read, work, *args, **kwargs)

    async def write(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(self.database.write, work, *args, **kwargs)


async def through_outages(read: Callable[[], Awaitable[T]]) -> T:
    """Retry until the database answers, as a response that has begun cannot report an outage."""
    while True:
        try:
            return await read()
        except Unavailable:
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)


async def _server(request: Request) -> Server:
    server: Server = request.app.state.agent_server
    return server


TheServer = Annotated[Server, Depends(_server)]
