"""What every request of the API shares."""

import asyncio
from typing import Annotated, ParamSpec, TypeVar

from fastapi import Depends, Request

from holdover.agent_server.graphs import Graphs
from holdover.ledger.connection.database import Work
from holdover.producers.web.site import Site
from holdover.tasks.agents.store import Stores
from holdover.tasks.concurrency.fair_share import FairShare

P = ParamSpec("P")
T = TypeVar("T")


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


async def _server(request: Request) -> Server:
    server: Server = request.app.state.agent_server
    return server


TheServer = Annotated[Server, Depends(_server)]
