"""Builds each agent's graph: for each job, or once and again when its servers' tools change."""

import asyncio
import contextlib
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore
from mcp import types

from holdover.config import AgentConfig, Config
from holdover.config.imports import import_named
from holdover.errors import ConfigError, suggest
from holdover.tasks.agents import runs
from holdover.tasks.agents.context import context_of
from holdover.tasks.agents.factories import Factory, Job, is_for_lack_of_a_job
from holdover.tasks.agents.guest import prepare_process
from holdover.tasks.agents.kept_open import KeptOpen
from holdover.tasks.agents.session_notice import SessionNotice
from holdover.tasks.agents.slow_listings import SlowListings
from holdover.tasks.agents.sources import leave, opened
from holdover.tasks.agents.store import StoreFor, Stores, check_store
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.calls.target import Target
from holdover.tasks.concurrency.per_user import PerUser
from holdover.tasks.concurrency.single_flight import SingleFlight
from holdover.tasks.endings.kinds import Halted, Park, prevailing
from holdover.tasks.graphs import patches
from holdover.tasks.mcp.servers import Servers
from holdover.tasks.models.broken_calls import TellOfBrokenCalls
from holdover.tasks.models.providers import limits_of
from holdover.tasks.models.tool_limits import refused
from holdover.tasks.tools.catalog import Catalog
from holdover.tasks.tools.model_schemas import Unmendable
from holdover.tasks.tools.remote import ServerTool
from holdover.tasks.tools.targets import targets_of
from holdover.tasks.waits.agent_tools import tool_for
from holdover.telemetry.log import log

Graph = Pregel[Any, Any, Any, Any]
Listings = list[list[types.Tool]]

# Comparing lists of tools is cheap, but a busy worker would do it hundreds of times a second.
_CHECK_AGAIN_AFTER_SECONDS = 0.1
_RETRY_OPTIONS = {"max_retries", "retries"}


@dataclass(frozen=True)
class Agent:
    graph: Graph
    tools: Catalog
    store_for: StoreFor
    # The servers' tools that its model does not get, each with the reason.
    left_out: dict[str, str]


def load_source(config: Config, name: str) -> Any:
    """An agent's model or factory. Raises ConfigError for all that can be wrong before it runs."""
    prepare_process(config)
    settings = config.agent(name)
    hooks = [config.authorize, *(tool.reconcile for tool in settings.local_tools.values())]
    for server in settings.servers:
        hooks.append(config.server(server).token_provider)
        hooks += [tool.reconcile for tool in config.server(server).tools.values()]
    for reference in filter(None, hooks):
        import_named(config, reference)
    check_store(config, name)
    if settings.factory:
        return import_named(config, settings.factory)
    return _load_model(config, name, settings)


def per_user_servers(config: Config, agent: str) -> list[str]:
    return [name for name in config.agents[agent].servers if config.servers[name].is_per_user]


def _load_model(config: Config, name: str, settings: AgentConfig) -> BaseChatModel:
    try:
        model: BaseChatModel = init_chat_model(str(settings.model), **settings.model_options)
        if "max_retries" in type(model).model_fields and not _RETRY_OPTIONS & {
            *settings.model_options
        }:
            # A client's own retries hold a slot, and hide Retry-After. Google's client counts
            # tries, so it needs 1.
            no_retries = int(type(model).__module__.startswith("langchain_google_genai"))
            model = init_chat_model(
                str(settings.model), max_retries=no_retries, **settings.model_options
            )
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


class Builder:
    """One agent's graph, for all users or for one."""

    def __init__(
        self,
        listings: Callable[[], Awaitable[Listings]],
        build: Callable[[Listings, Attempt | None, contextlib.AsyncExitStack], Awaitable[Agent]],
        is_per_job: bool,
    ) -> None:
        self.is_per_job = is_per_job
        self._list, self._build = listings, build
        self._listings: Listings | None = None
        self._shared: tuple[Agent, KeptOpen] | None = None
        self._refresh = SingleFlight(self._refresh_now)
        self._checked_at = float("-inf")

    async def for_job(self, attempt: Attempt | None, exits: contextlib.AsyncExitStack) -> Agent:
        """The agent for a job. What its factory has opened stays open until `exits` is closed."""
        if time.monotonic() - self._checked_at > _CHECK_AGAIN_AFTER_SECONDS:
            await self._refresh()
        if self._shared is None:
            return await self._build(self._listings or [], attempt, exits)
        agent, kept = self._shared
        exits.enter_context(kept.held())
        return agent

    async def current(self) -> Agent | None:
        """The graph to look at, with no job to run. None if its factory cannot do without one."""
        exits = contextlib.AsyncExitStack()
        try:
            return await self.for_job(None, exits)
        except Exception as error:
            if self.is_per_job and is_for_lack_of_a_job(error):
                return None
            raise
        finally:
            await leave(exits)

    async def close(self) -> None:
        self._share(None)

    async def _refresh_now(self) -> None:
        listings = await self._list()
        if listings != self._listings and not self.is_per_job:
            kept = KeptOpen()
            self._share((await kept.open(partial(self._build, listings, None)), kept))
        self._listings, self._checked_at = listings, time.monotonic()

    def _share(self, built: tuple[Agent, KeptOpen] | None) -> None:
        if self._shared:
            self._shared[1].release()
        self._shared = built


class Agents:
    def __init__(
        self,
        config: Config,
        servers: Servers,
        sources: dict[str, Any],
        is_crowded: Callable[[], bool] = lambda: False,
    ) -> None:
        """`is_crowded` says whether the slots of jobs that wait for a server are needed."""
        patches.install()
        prepare_process(config)
        self._config = config
        self._stores = Stores(config)
        self._servers = servers
        self._sources = sources
        self._logged: set[tuple[str, str, str]] = set()
        self._factories = {
            name: Factory(source) for name, source in sources.items() if config.agents[name].factory
        }
        self._slow_listings = {name: SlowListings[Listings](is_crowded) for name in sources}
        self._per_user = PerUser[Builder]()
        self._shared = {
            name: self._builder(name, None)
            for name in sources
            if not per_user_servers(config, name)
        }

    def use(self, name: str, user: str | None) -> contextlib.AbstractContextManager[Builder]:
        """The agent's builder. If a server shows each user other tools, each user has one."""
        if name in self._shared:
            return contextlib.nullcontext(self._shared[name])
        return self._per_user.use((name, user), lambda: self._builder(name, user))

    def _builder(self, name: str, user: str | None) -> Builder:
        listing = partial(self._listings, self._config.agents[name].servers, user)
        listings = partial(self._slow_listings[name].wait_for, user, listing)
        is_per_job = name in self._factories and self._factories[name].is_per_job
        return Builder(listings, partial(self._build, name), is_per_job)

    async def _build(
        self,
        name: str,
        listings: Listings,
        attempt: Attempt | None,
        exits: contextlib.AsyncExitStack,
    ) -> Agent:
        config = self._config
        settings = config.agents[name]
        targets: list[Target] = []
        for server, listing in zip(settings.servers, listings, strict=True):
            targets += targets_of(server, config.server(server), listing)
        targets = _chosen(name, settings.tools, targets)
        if clash := [tool for tool, n in Counter(each.name for each in targets).items() if n > 1]:
            raise ConfigError(f"Two tools of {name!r} are named {clash[0]}. Rename a server.")
        tools, left_out = _usable(targets, None if settings.factory else self._sources[name])
        for tool, why in left_out.items():
            if (name, tool, why) not in self._logged:
                self._logged.add((name, tool, why))
                log.warning("a tool is left out", agent=name, tool=tool, reason=why)
        others = dict.fromkeys(settings.agents)
        given = [*tools, *(tool_for(each, config.agents[each].description) for each in others)]
        if factory := self._factories.get(name):
            job = await self._job(name, attempt) if factory.is_per_job else None
            graph = await _graph(name, settings, factory.given(given, job), exits)
        else:
            graph = _of_model(self._sources[name], given, settings)
        _check_output(name, settings.output, graph)
        store = await self._stores.choose(name, graph.store)
        catalog = Catalog(name, settings, graph, {each.name: each.target for each in tools})
        return Agent(graph, catalog, store, left_out)

    async def _job(self, name: str, attempt: Attempt | None) -> Job:
        if attempt is None:
            context = {"user": None} | self._config.agents[name].context | {"operation_id": "check"}
            return Job(context, "check", None, InMemoryStore(), will_run=False)
        store_for = await self._stores.choose(name, None)
        claim = attempt.claim
        context = context_of(attempt) | runs.configurable_of(attempt)
        return Job(context, claim.thread_id, claim.user, store_for(attempt))

    async def _listings(
        self, servers: Sequence[str], user: str | None, awaited: set[str]
    ) -> Listings:
        """Lists the servers' tools. All the consents that are missing are asked for at once."""
        consents: list[Park] = []

        async def listing(name: str) -> list[types.Tool]:
            awaited.add(name)
            try:
                with self._servers.use(name, user) as server:
                    return await server.tools()
            except Halted as halted:
                if not isinstance(halted.halt, Park):
                    raise
                consents.append(halted.halt)
                return []
            finally:
                awaited.discard(name)

        listings = await asyncio.gather(*map(listing, servers))
        if consents:
            raise Halted(prevailing(consents))
        return listings


async def graph_to_read(
    config: Config,
    name: str,
    source: Any,
    context: dict[str, Any],
    user: str | None,
    exits: contextlib.AsyncExitStack,
) -> Graph:
    """An agent's graph without its servers' tools. It has the same state, and is not for a job."""
    settings = config.agents[name]
    # Without any tool, a graph may lack the node that runs them.
    tools = [tool_for(name, None)] if settings.servers or settings.agents else []
    if not settings.factory:
        return _of_model(source, tools, settings)
    job = Job(settings.context | context, "", user, InMemoryStore(), will_run=False)
    return await _graph(name, settings, Factory(source).given(tools, job), exits)


def _of_model(model: BaseChatModel, tools: Sequence[Any], settings: AgentConfig) -> Graph:
    middleware: list[Any] = [TellOfBrokenCalls(), SessionNotice()]
    return create_agent(model, tools, system_prompt=settings.system_prompt, middleware=middleware)


def _chosen(agent: str, wanted: list[str] | None, targets: list[Target]) -> list[Target]:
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


def _usable(
    targets: list[Target], model: BaseChatModel | None
) -> tuple[list[ServerTool], dict[str, str]]:
    """The tools that the model can take, and the reasons for leaving out the others.

    With a factory, the model is not known.
    """
    tools, left_out = [], {}
    for target in targets:
        try:
            tools.append(ServerTool.of(target))
        except Unmendable as error:
            left_out[target.name] = str(error)
    if model is not None:
        schemas = [(each.name, each.args_schema) for each in tools]
        left_out |= refused(schemas, limits_of(model.__class__))
    return [each for each in tools if each.name not in left_out], left_out


def _check_output(agent: str, shown: list[str] | None, graph: Graph) -> None:
    keys = graph.output_channels
    for key in shown or ():
        if not isinstance(keys, str) and key not in keys:
            raise ConfigError(
                f"agents.{agent}.output has {key!r}, but its graph does not. {suggest(key, keys)}"
            )


async def _graph(
    name: str, settings: AgentConfig, source: Any, exits: contextlib.AsyncExitStack
) -> Graph:
    made = await opened(source, Pregel, exits=exits)
    graph = made.compile() if isinstance(made, StateGraph) else made
    if not isinstance(graph, Pregel):
        raise ConfigError(
            f"The factory {settings.factory!r} of the agent {name!r} gave "
            f"{type(made).__name__}. It must give a StateGraph or a compiled graph."
        )
    # Each attempt brings its own saver, whatever the graph was compiled with.
    return graph if graph.checkpointer is None else graph.copy({"checkpointer": None})
