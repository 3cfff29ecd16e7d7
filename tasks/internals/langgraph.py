"""LangGraph's private names.

LangGraph has no public hook for naming a subgraph's run, for answering `interrupt()`, or for what a
retry resets. Its serializer and its store keep the parts that ours build on private.
"""

import contextlib
import sys
import weakref
from collections.abc import Callable, Generator, Sequence
from types import FunctionType
from typing import Any

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph import types
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import Runtime
from langgraph.store.base import Item

from holdover.library_check import private_names_of, require_attributes

with private_names_of("langgraph"):
    from langgraph._internal import _runnable
    from langgraph._internal._config import patch_configurable
    from langgraph._internal._constants import (
        CONFIG_KEY_CHECKPOINTER,
        CONFIG_KEY_READ,
        CONFIG_KEY_RESUMING,
        CONFIG_KEY_RUNTIME,
        CONFIG_KEY_SCRATCHPAD,
        CONFIG_KEY_SEND,
        CONFIG_KEY_STREAM,
        ERROR_SOURCE_NODE,
    )
    from langgraph.pregel import _retry, main
    from langgraph.pregel._algo import LazyAtomicCounter
    from langgraph.pregel._io import map_command, map_output_updates
    from langgraph.pregel._loop import PregelLoop
    from langgraph.pregel._messages import StreamMessagesHandler, ensure_message_ids

    # These come from the module in which graphs look them up, and in which they are replaced.
    from langgraph.pregel.main import AsyncPregelLoop, SyncPregelLoop  # type: ignore[attr-defined]

    _reset_interrupt_counter = _retry._reset_interrupt_counter
    _set_config_context = _runnable._set_config_context
    _defaults = main.Pregel._defaults
    require_attributes(LazyAtomicCounter, "_counter")
    require_attributes(SyncPregelLoop, "_first", "_put_checkpoint", "_suppress_interrupt")
    require_attributes(SyncPregelLoop, "_delta_channel_names", "_put_checkpoint_fut")
    require_attributes(SyncPregelLoop, "_checkpointer_put_after_previous")

with private_names_of("langgraph-checkpoint"):
    from langgraph.checkpoint.serde.jsonplus import _msgpack_default, _msgpack_ext_hook, _option
    from langgraph.checkpoint.serde.types import _DeltaSnapshot, _TranscriptWrite
    from langgraph.store.memory import InMemoryStore, _does_match

    require_attributes(InMemoryStore, "_vectors")

__all__ = [
    "CONFIG_KEY_CHECKPOINTER",
    "CONFIG_KEY_RESUMING",
    "CONFIG_KEY_RUNTIME",
    "CONFIG_KEY_SCRATCHPAD",
    "ERROR_SOURCE_NODE",
    "AsyncPregelLoop",
    "PregelLoop",
    "StreamMessagesHandler",
    "SyncPregelLoop",
    "patch_configurable",
]

DeltaSnapshot = _DeltaSnapshot
TranscriptWrite = _TranscriptWrite
MSGPACK_OPTIONS: int = _option
pack_extension: Callable[[Any], str | ormsgpack.Ext] = _msgpack_default
unpack_extension: Callable[[int, bytes], Any] = _msgpack_ext_hook
matches_namespace = _does_match

stock_interrupt = FunctionType(types.interrupt.__code__, vars(types))


class _Stored:
    def result(self) -> None: ...

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


class HookedLoop(PregelLoop):
    """LangGraph's loop, with hooks in place of the private methods that a subclass would need."""

    def before_input(self) -> None:
        """The checkpoint is loaded, and the input is not yet applied."""

    def before_checkpoint(self, metadata: Any) -> None: ...

    def on_exit(self, error: BaseException | None) -> None: ...

    @property
    def has_delta_channels(self) -> bool:
        return bool(self._delta_channel_names)

    def updates_in(self, task_id: str, writes: Any) -> dict[str, Any]:
        """What the stream mode `updates` gives for a task's writes, if it has finished."""
        task = getattr(self, "tasks", {}).get(task_id)
        found = map_output_updates(self.output_keys, [(task, writes)]) if task and writes else ()
        return next(iter(found), {})

    def await_no_checkpoint(self) -> None:
        """LangGraph waits for a checkpoint even in a subgraph that stores none."""
        self._put_checkpoint_fut = _Stored()  # type: ignore[assignment]

    def _first(self, **options: Any) -> set[str] | None:
        if put := self._checkpointer_put_after_previous:
            # A bound method would keep the loop and its state until the garbage collector runs.
            weak: Any = weakref.WeakMethod(put)
            self._checkpointer_put_after_previous = lambda *args: weak()(*args)
        self.before_input()
        return super()._first(**options)

    def _put_checkpoint(self, metadata: Any) -> None:
        self.before_checkpoint(metadata)
        super()._put_checkpoint(metadata)

    def _suppress_interrupt(self, kind: Any, error: Any, traceback: Any) -> bool | None:
        self.on_exit(error)
        return super()._suppress_interrupt(kind, error, traceback)


def replace_loops(sync_loop: type[SyncPregelLoop], async_loop: type[AsyncPregelLoop]) -> None:
    vars(main).update(SyncPregelLoop=sync_loop, AsyncPregelLoop=async_loop)


def replace_interrupt(interrupt: Callable[[Any, Any], Any]) -> None:
    """Replaces the body of `interrupt`, as any module may have imported the name already."""
    vars(types).update(_holdover_interrupt=interrupt)
    types.interrupt.__code__ = _interrupt_body.__code__


def _interrupt_body(value: Any, *, response_schema: Any = None) -> Any:
    return globals()["_holdover_interrupt"](value, response_schema)


def recount_on_retry(applies: Callable[[RunnableConfig, BaseException | None], bool]) -> None:
    """Has a retried node count its subgraphs and tasks from the start. `applies` gets its error."""

    def reset(config: RunnableConfig) -> RunnableConfig:
        if applies(config, sys.exception()):
            scratchpad = config["configurable"][CONFIG_KEY_SCRATCHPAD]
            # The counters are reset in place, as the runner keeps the scratchpad of the first try.
            scratchpad.call_counter._counter = scratchpad.subgraph_counter._counter = None
        return _reset_interrupt_counter(config)

    vars(_retry).update(_reset_interrupt_counter=reset)


def watch_node_configs(note: Callable[[RunnableConfig], None]) -> None:
    """Calls `note` with each node's config, in the context that the node is about to run in."""

    def set_config_context(config: RunnableConfig, run: Any = None) -> Any:
        note(config)
        return _set_config_context(config, run)

    vars(_runnable).update(_set_config_context=set_config_context)


def force_sync_durability(applies: Callable[[RunnableConfig], bool]) -> None:
    """Has a graph store each step before the next one, whatever `durability` its caller gave."""

    def defaults(graph: Any, config: RunnableConfig, **options: Any) -> Any:
        *others, durability = _defaults(graph, config, **options)
        return (*others, "sync" if durability != "sync" and applies(config) else durability)

    main.Pregel._defaults = defaults  # type: ignore[method-assign,assignment]


def state_writer_in(*configs: RunnableConfig) -> Callable[[Sequence[Any]], None]:
    """The function that takes writes to the graph's state, as pairs of a channel and a value."""
    writers = (config.get("configurable", {}).get(CONFIG_KEY_SEND) for config in configs)
    return next(filter(None, writers))  # type: ignore[no-any-return]


def state_in(config: RunnableConfig, keys: list[str]) -> dict[str, Any]:
    """The state's values for those `keys` that have one, as the running step found them."""
    found: dict[str, Any] = {}
    for key in keys:
        with contextlib.suppress(KeyError):
            found |= config["configurable"][CONFIG_KEY_READ]([key], False)
    return found


def with_state_writer(
    config: RunnableConfig, also: Callable[[Sequence[Any]], None]
) -> RunnableConfig:
    """A config under which `also` is given each write to the graph's state."""
    if (write := config.get("configurable", {}).get(CONFIG_KEY_SEND)) is None:
        return config

    def write_both(writes: Sequence[Any]) -> None:
        also(writes)
        write(writes)

    return patch_configurable(config, {CONFIG_KEY_SEND: write_both})


def with_stream_writer(config: RunnableConfig, write: Callable[[Any], None]) -> RunnableConfig:
    """Sets the stream writer.

    A graph keeps its runtime's writer only if it seems to run within a graph that streams.
    """
    runtime = runtime_in(config).override(stream_writer=write)
    outer = StreamProtocol(lambda _: None, set())
    return patch_configurable(config, {CONFIG_KEY_RUNTIME: runtime, CONFIG_KEY_STREAM: outer})


def runtime_in(config: RunnableConfig) -> Runtime[Any]:
    """`get_runtime` reads only the current config, which is not always a subgraph's own."""
    runtime: Runtime[Any] = config["configurable"][CONFIG_KEY_RUNTIME]
    return runtime


def embedded_paths(store: InMemoryStore, item: Item) -> list[str]:
    return list(store._vectors.get(item.namespace, {}).get(item.key, ()))


def writes_of_command(channels: Any, command: types.Command[Any]) -> list[tuple[str, Any]]:
    """A command's writes. Messages get their IDs here, or each reading would give them new ones."""
    writes = [(channel, value) for _, channel, value in map_command(command)]
    ensure_message_ids(channels, writes)
    return writes
