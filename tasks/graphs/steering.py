"""LangGraph's loop, as it runs every graph and subgraph of an attempt."""

import asyncio
import time
from collections.abc import Generator, Iterator
from typing import Any, NoReturn, Self

from langgraph._internal._config import patch_configurable
from langgraph._internal._constants import CONFIG_KEY_RESUMING, CONFIG_KEY_SCRATCHPAD
from langgraph.errors import GraphInterrupt
from langgraph.pregel._loop import AsyncPregelLoop, PregelLoop, SyncPregelLoop
from langgraph.types import Command

from holdover.tasks.checkpoints.attempt_saver import AttemptSaver
from holdover.tasks.checkpoints.serializer import SERIALIZER
from holdover.tasks.endings import Fail, Halt, Park
from holdover.tasks.graphs import changes, pauses
from holdover.tasks.graphs.paths import Swapped, scope_of
from holdover.tasks.graphs.positions import UNSTABLE_KEY, run_in, saver_in

# In a checkpoint's metadata: the run that stored it, and the nodes that it is to pause after.
_OWNER, _PAUSES_AFTER = "holdover_owner", "holdover_pauses_after"
_OWNER_TURNS_UP_WITHIN_SECONDS = 2


class _Stored:
    """LangGraph waits for a checkpoint even in a subgraph that stores none."""

    def result(self) -> None: ...

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


class _Steered(PregelLoop):
    """Outside an attempt it changes nothing."""

    _saver: AttemptSaver | None = None
    _path = ""

    def __init__(self, graph_input: Any, **options: Any) -> None:
        """The real work is put off until it is entered, where a subgraph can wait for its name."""
        self._graph_input, self._options = graph_input, options

    def _setting_up(self) -> Iterator[float]:
        """Yields the seconds to pause for."""
        graph_input, options = self._graph_input, self._options
        config = options["config"]
        saver = saver_in(config)
        is_stored = options["checkpointer"] is not None and options["durability"] == "sync"
        if saver and (not is_stored or config["configurable"].get(UNSTABLE_KEY)):
            options["config"] = patch_configurable(config, {UNSTABLE_KEY: True})
            if options["checkpointer"] is None:
                self._put_checkpoint_fut = _Stored()  # type: ignore[assignment]
        elif saver:
            self._saver = saver
            # LangGraph's own pauses are skipped by any resume, also by one after a crash.
            self._before, options["interrupt_before"] = options["interrupt_before"], ()
            self._after, options["interrupt_after"] = options["interrupt_after"], ()
            if CONFIG_KEY_SCRATCHPAD in config["configurable"]:
                options["config"] = yield from self._as_subgraph(saver, config, graph_input)
        super().__init__(graph_input, **options)
        self._is_resumed = False
        if self._saver:
            self._saver.paths.enter(
                self.config["configurable"].get("checkpoint_ns", ""), self._path
            )

    def _as_subgraph(
        self, saver: AttemptSaver, config: Any, graph_input: Any
    ) -> Generator[float, None, Any]:
        where, metadata = config["configurable"], config["metadata"]
        task = metadata["langgraph_checkpoint_ns"]
        keeps_state = where["checkpoint_ns"] != task  # It has checkpointer=True.
        self._path = saver.paths.of(task)
        scope = scope_of(metadata.get("lc_tool_call_id"))
        asking = (task, scope, run_in(config), b"" if keeps_state else _fingerprint(graph_input))
        deadline = time.monotonic() + _OWNER_TURNS_UP_WITHIN_SECONDS
        while saver.paths.is_contested(*asking) and time.monotonic() < deadline:
            yield 0.02
        try:
            label = saver.paths.label(*asking)
        except Swapped:
            self._halt(Fail(changes.SWAPPED))
        self._path += f"|{label}"
        if saver.attempt.halts.has_told(self._path):
            raise GraphInterrupt
        if keeps_state:
            return config
        named = {"checkpoint_ns": f"{task}|{label}", CONFIG_KEY_SCRATCHPAD: None}
        return patch_configurable(config, named)

    def _first(self, **options: Any) -> set[str] | None:
        if self._saver:
            has_input = self.input is not None and not isinstance(self.input, Command)
            self._is_resumed = not has_input
            if self.is_nested and has_input:
                # By LangGraph's rule, a subgraph with state would take an old run for its own.
                self._is_resumed = self.checkpoint_metadata.get(_OWNER) == self._path
                self.config["configurable"][CONFIG_KEY_RESUMING] = self._is_resumed
                if not self._is_resumed and self._saver.places.effects_within(self._path):
                    self._halt(Fail(changes.SWAPPED))
        return super()._first(**options)

    def tick(self) -> bool:
        goes_on = super().tick()
        if self._saver:
            if self._is_resumed and (change := changes.harmful(self, self._path, self._saver)):
                self._halt(Fail(change))
            self._is_resumed = False
            before = pauses.named(self._before, self.tasks.values())
            after: Any = self.checkpoint_metadata.get(_PAUSES_AFTER)
            if before or after:
                ask = pauses.ask(self.checkpoint["id"], before, after or [])
                if ask.key not in self._saver.attempt.claim.answers:
                    self._halt(Park([ask]))
        return goes_on

    def _put_checkpoint(self, metadata: Any) -> None:
        if self._saver and self.is_nested:
            metadata[_OWNER] = self._path
        if self._saver and self._after and metadata.get("source") == "loop":
            metadata[_PAUSES_AFTER] = pauses.named(self._after, self.tasks.values())
        super()._put_checkpoint(metadata)

    def _suppress_interrupt(self, kind: Any, error: Any, traceback: Any) -> bool | None:
        halts = self._saver and self._saver.attempt.halts
        if halts and isinstance(error, GraphInterrupt) and not halts.reasons:
            # The root graph would return as if it had reached its end.
            message = "A node raised an interrupt of its own making. To ask, call interrupt()."
            halts.add(self._path, Fail(message))
        return super()._suppress_interrupt(kind, error, traceback)

    def _halt(self, halt: Halt) -> NoReturn:
        assert self._saver is not None
        self._saver.attempt.halts.add(self._path, halt)
        self._saver.attempt.halts.tell(self._path)
        raise GraphInterrupt


class SteeredSyncLoop(_Steered, SyncPregelLoop):
    def __enter__(self) -> Self:
        for seconds in self._setting_up():
            time.sleep(seconds)
        return super().__enter__()


class SteeredAsyncLoop(_Steered, AsyncPregelLoop):
    async def __aenter__(self) -> Self:
        for seconds in self._setting_up():
            await asyncio.sleep(seconds)
        return await super().__aenter__()


def _fingerprint(graph_input: Any) -> bytes:
    try:
        return SERIALIZER.dumps_typed(graph_input)[1]
    except TypeError:  # Storing it will fail too, unless the subgraph ignores that part.
        return b""
