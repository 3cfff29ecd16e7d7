"""Which store an agent's jobs get: the user's own, or the ledger's with an index and seeds."""

from collections.abc import Callable

from langgraph.store.base import BaseStore, TTLConfig

from holdover.config import Config
from holdover.config.imports import import_named
from holdover.errors import ConfigError
from holdover.tasks.agents.sources import opened
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.concurrency.loops import call_function
from holdover.tasks.store import takeover
from holdover.tasks.store.callers import Caller
from holdover.tasks.store.index import load_index
from holdover.tasks.store.ledger_store import IndexChoice, LedgerStore
from holdover.tasks.store.seeding import Seeding

# Gives an attempt's store. It must be called in the task that runs the graph.
StoreFor = Callable[[Attempt], BaseStore]


def check_store(config: Config, agent: str) -> None:
    """Raises ConfigError for what can be wrong before a job runs."""
    if reference := _reference(config, agent):
        import_named(config, reference)
    else:
        _configured_index(config, agent)


def ttl_config(config: Config) -> TTLConfig | None:
    """`store.ttl` in `langgraph.json`."""
    if not (config.langgraph and (ttl := config.langgraph.store.ttl)):
        return None
    return TTLConfig(default_ttl=ttl.default_ttl, refresh_on_read=ttl.refresh_on_read)


class Stores:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._opened: dict[str, BaseStore] = {}
        # The indexes by agent, where None stands for the top level of the config.
        self._indexes: dict[str | None, IndexChoice] = {}

    async def choose(self, agent: str, compiled_in: BaseStore | None) -> StoreFor:
        if reference := _reference(self._config, agent):
            own = await self._open(reference)
            return lambda attempt: own
        if compiled_in is not None and not takeover.is_in_memory(compiled_in):
            return lambda attempt: compiled_in
        index = await self._index(agent)
        if compiled_in is None:
            return lambda attempt: self._with_ttl(LedgerStore(Caller.of(attempt), index))
        if self._config.agents[agent].store_index is None:
            index = takeover.index_of(compiled_in) or index
        seeding = Seeding(compiled_in)

        def in_its_place(attempt: Attempt) -> BaseStore:
            store = self._with_ttl(LedgerStore(Caller.of(attempt), index, seeding))
            takeover.redirect(compiled_in, store)
            return store

        return in_its_place

    async def shared(self, caller: Caller) -> BaseStore:
        """The store of the agents that have chosen none of their own."""
        if self._config.store:
            return await self._open(self._config.store)
        return self._with_ttl(LedgerStore(caller, await self._index(None) or False))

    async def _index(self, agent: str | None) -> IndexChoice:
        if agent not in self._indexes:
            self._indexes[agent] = await call_function(_configured_index, self._config, agent)
        return self._indexes[agent]

    def _with_ttl(self, store: LedgerStore) -> LedgerStore:
        store.ttl_config = ttl_config(self._config)
        return store

    async def _open(self, reference: str) -> BaseStore:
        """Opens a store, a context manager that gives one, or a function that returns either."""
        if reference not in self._opened:
            store = await opened(import_named(self._config, reference), BaseStore)
            if not isinstance(store, BaseStore):
                kind = type(store).__name__
                raise ConfigError(f"The store {reference!r} gave {kind}, not a BaseStore.")
            self._opened[reference] = store
        return self._opened[reference]


def _reference(config: Config, agent: str) -> str | None:
    """The `module:name` of the agent's store, or None for the ledger's.

    An agent with a `store_index` of its own has chosen the ledger's.
    """
    settings = config.agents[agent]
    return settings.store or (config.store if settings.store_index is None else None)


def _configured_index(config: Config, agent: str | None) -> IndexChoice:
    own = None if agent is None else config.agents[agent].store_index
    settings = config.store_index if own is None else own
    return settings if settings is None or settings is False else load_index(config, settings)
