"""Builds each agent's graph, and builds it again only when its servers' tools have changed."""

import asyncio
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from holdover.config import AgentConfig, Config
from holdover.config.imports import import_named
from holdover.errors import ConfigError
from holdover.tasks.calls.tool import RecordedTool
from holdover.tasks.loops import call_function
from holdover.tasks.mcp.servers import Servers
from holdover.tasks.mcp.targets import ServerTool, targets_of
from holdover.tasks.single_flight import SingleFlight

Graph = Pregel[Any, Any, Any, Any]


@dataclass(frozen=True)
class Agent:
    graph: Graph
    tool_names: set[str]
    listings: Sequence[object]


def load_source(config: Config, name: str) -> Any:
    """An agent's model or factory. Raises ConfigError for all that can be wrong before it runs."""
    settings = config.agent(name)
    hooks = [config.authorize]
    for server in settings.servers:
        hooks += [tool.reconcile for tool in config.server(server).tools.values()]
    for reference in filter(None, hooks):
        import_named(config, reference)
    if settings.factory:
        return import_named(config, settings.factory)
    return _load_model(config, name, settings)


def _load_model(config: Config, name: str, settings: AgentConfig) -> BaseChatModel:
    try:
        model: BaseChatModel = init_chat_model(str(settings.model), **settings.model_options)
    except Exception as error:
        cause = config.environment.redact(" ".join(str(error).split())).rstrip(".")
        raise ConfigError(
            f"The agent {name!r} cannot use the model {settings.model!r}: {cause}."
        ) from error
    # Anthropic's client, unlike OpenAI's, would miss its key only at the first request.
    key = getattr(model, "anthropic_api_key", None)
    if key is not None and not (key.get_secret_value() or os.environ.get("ANTHROPIC_AUTH_TOKEN")):
        raise ConfigError(
            f"The agent {name!r} has no key for {settings.model!r}. Set ANTHROPIC_API_KEY."
        )
    return model


class Agents:
    def __init__(self, config: Config, servers: Servers, sources: dict[str, Any]) -> None:
        self._config = config
        self._servers = servers
        self._sources = sources
        self._built: dict[str, Agent] = {}
        self._builds = {name: SingleFlight(partial(self._build, name)) for name in sources}

    async def get(self, name: str) -> Agent:
        return await self._builds[name]()

    def tool_names(self, name: str) -> set[str]:
        """Empty until the agent has been built."""
        return self._built[name].tool_names if name in self._built else set()

    async def _build(self, name: str) -> Agent:
        config = self._config
        settings = config.agents[name]
        listings = await asyncio.gather(
            *(self._servers.get(server).tools() for server in settings.servers)
        )
        if name in self._built and self._built[name].listings == listings:
            return self._built[name]
        targets: list[ServerTool] = []
        for server, listing in zip(settings.servers, listings, strict=True):
            targets += targets_of(server, config.server(server), listing)
        if clash := [tool for tool, n in Counter(each.name for each in targets).items() if n > 1]:
            raise ConfigError(f"Two tools of {name!r} are named {clash[0]}. Rename a server.")
        tools = [RecordedTool.of(target) for target in targets]
        graph = await _graph(name, settings, self._sources[name], tools)
        self._built[name] = Agent(graph, {tool.name for tool in tools}, listings)
        return self._built[name]


async def _graph(name: str, settings: AgentConfig, source: Any, tools: list[RecordedTool]) -> Graph:
    if settings.factory is None:
        return create_agent(source, tools, system_prompt=settings.system_prompt)
    made = await call_function(source, tools) if callable(source) else source
    graph = made.compile() if isinstance(made, StateGraph) else made
    if not isinstance(graph, Pregel):
        raise ConfigError(
            f"The factory {settings.factory!r} of the agent {name!r} gave "
            f"{type(made).__name__}. It must give a StateGraph or a compiled graph."
        )
    # Each attempt brings its own saver, whatever the graph was compiled with.
    return graph if graph.checkpointer is None else graph.copy({"checkpointer": None})
