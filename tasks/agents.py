"""Builds each agent's graph, and builds it again only when its servers' tools have changed."""

import asyncio
import os
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from holdover.config import AgentConfig, Config
from holdover.config.imports import import_named
from holdover.errors import ConfigError, suggest
from holdover.tasks.calls.local import LOCAL_TOOLS
from holdover.tasks.calls.target import Target
from holdover.tasks.calls.tool import RecordedTool
from holdover.tasks.graphs import patches
from holdover.tasks.graphs.sources import opened
from holdover.tasks.graphs.store import is_placeholder, open_store
from holdover.tasks.mcp.servers import Servers
from holdover.tasks.mcp.targets import ServerTool, targets_of
from holdover.tasks.single_flight import SingleFlight

Graph = Pregel[Any, Any, Any, Any]


@dataclass(frozen=True)
class Agent:
    graph: Graph
    server_tools: Mapping[str, Target]
    # None stands for the ledger's.
    store: BaseStore | None
    listings: Sequence[object]

    @property
    def targets(self) -> Mapping[str, Target]:
        """Its recorded tools by name. Any node may call a local one."""
        return ChainMap[str, Any](self.server_tools, LOCAL_TOOLS)  # type: ignore[arg-type]


def load_source(config: Config, name: str) -> Any:
    """An agent's model or factory. Raises ConfigError for all that can be wrong before it runs."""
    settings = config.agent(name)
    hooks = [config.authorize, settings.store or config.store]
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
        patches.install()
        self._config = config
        self._stores: dict[str, BaseStore] = {}
        self._servers = servers
        self._sources = sources
        self._built: dict[str, Agent] = {}
        self._builds = {name: SingleFlight(partial(self._build, name)) for name in sources}

    async def get(self, name: str) -> Agent:
        return await self._builds[name]()

    def tool_names(self, name: str) -> set[str]:
        """Empty until the agent has been built."""
        return set(self._built[name].targets) if name in self._built else set()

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
        targets = _chosen(name, settings.tools, targets)
        if clash := [tool for tool, n in Counter(each.name for each in targets).items() if n > 1]:
            raise ConfigError(f"Two tools of {name!r} are named {clash[0]}. Rename a server.")
        tools = [RecordedTool.of(target) for target in targets]
        graph = await _graph(name, settings, self._sources[name], tools)
        _check_output(name, settings.output, graph)
        store = await self._store(settings.store or config.store, graph)
        self._built[name] = Agent(graph, {each.name: each for each in targets}, store, listings)
        return self._built[name]

    async def _store(self, reference: str | None, graph: Graph) -> BaseStore | None:
        if reference is None:
            return None if is_placeholder(graph.store) else graph.store
        if reference not in self._stores:
            source = import_named(self._config, reference)
            self._stores[reference] = await open_store(reference, source)
        return self._stores[reference]


def _chosen(agent: str, wanted: list[str] | None, targets: list[ServerTool]) -> list[ServerTool]:
    if wanted is None:
        return targets
    names = [{each.name, each.tool, f"{each.server}__{each.tool}"} for each in targets]
    for name in wanted:
        if not any(name in each for each in names):
            nearest = suggest(name, [each.name for each in targets])
            raise ConfigError(
                f"agents.{agent}.tools has {name!r}, but its servers do not. {nearest}"
            )
    return [target for target, own in zip(targets, names, strict=True) if own & set(wanted)]


def _check_output(agent: str, shown: list[str] | None, graph: Graph) -> None:
    keys = graph.output_channels
    for key in shown or ():
        if not isinstance(keys, str) and key not in keys:
            raise ConfigError(
                f"agents.{agent}.output has {key!r}, but its graph does not. {suggest(key, keys)}"
            )


async def _graph(name: str, settings: AgentConfig, source: Any, tools: list[RecordedTool]) -> Graph:
    if settings.factory is None:
        return create_agent(source, tools, system_prompt=settings.system_prompt)
    # LangGraph's own server calls a factory with a config, or with nothing.
    first = next(iter(signature(source).parameters), None) if callable(source) else None
    given = {"configurable": dict(settings.context)} if first == "config" else tools
    made = await opened(source, Pregel, *([given] if first else []))
    graph = made.compile() if isinstance(made, StateGraph) else made
    if not isinstance(graph, Pregel):
        raise ConfigError(
            f"The factory {settings.factory!r} of the agent {name!r} gave "
            f"{type(made).__name__}. It must give a StateGraph or a compiled graph."
        )
    # Each attempt brings its own saver, whatever the graph was compiled with.
    return graph if graph.checkpointer is None else graph.copy({"checkpointer": None})
