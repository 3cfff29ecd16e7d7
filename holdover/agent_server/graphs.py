"""The agents' graphs, for reading and editing state, and for their schemas and drawings."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from holdover.config import Config
from holdover.tasks.agents.building import Graph, graph_to_read, load_source
from holdover.tasks.agents.factories import Factory
from holdover.tasks.agents.sources import leave


class Graphs:
    """Builds and caches the agents' graphs. None of them runs in this process."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._sources: dict[str, Any] = {}
        self._shared: dict[str, Graph] = {}

    def is_shared(self, agent: str) -> bool:
        """Whether the agent's graph is cached, so that no context is needed to open it."""
        return agent in self._shared

    @contextlib.asynccontextmanager
    async def open(
        self, agent: str, context: dict[str, Any] | None = None, user: str | None = None
    ) -> AsyncIterator[Graph]:
        """Give the agent's graph.

        A factory that takes a config or a runtime gets this context and user.
        """
        if agent in self._shared:
            yield self._shared[agent]
            return
        if agent not in self._sources:
            self._sources[agent] = await asyncio.to_thread(load_source, self._config, agent)
        source, exits = self._sources[agent], contextlib.AsyncExitStack()
        try:
            graph = await graph_to_read(self._config, agent, source, context or {}, user, exits)
            if not (self._config.agents[agent].factory and Factory(source).is_per_job):
                self._shared[agent] = graph
            yield graph
        finally:
            await leave(exits)
