"""LangGraph's loop, as it runs every graph and subgraph of an attempt."""

import asyncio
import time
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NoReturn, Self

from langgraph.checkpoint.serde.types import ERROR, INTERRUPT
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.positions import (
    AROUND_KEY,
    UNSTABLE_KEY,
    Position,
    call_position_in,
    current_attempt,
    current_call_position,
    is_halted,
    is_in_graph,
    saver_in,
)
from holdover.tasks.attempt.running_tool import RunningTool, running_tool
from holdover.tasks.attempt.saver import AttemptSaver
from holdover.tasks.endings.kinds import Fail, Halt, Halted, Park
from holdover.tasks.graphs import changes, open_calls, pauses
from holdover.tasks.graphs.naming import SWAPPED, label_for
from holdover.tasks.graphs.stream_modes import RecordingLoop
from holdover.tasks.internals.langgraph import (
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_SCRATCHPAD,
    AsyncPregelLoop,
    SyncPregelLoop,
    patch_configurable,
)
from holdover.tasks.replay.fingerprints import fingerprint

# In a checkpoint's metadata: the run that stored it, and the nodes that it is to pause after.
OWNER_KEY, _PAUSES_AFTER = "holdover_owner", "holdover_pauses_after"
# In the metadata of every checkpoint but those of 0.1.0.
FORMAT_KEY = "holdover"


class _Steered(RecordingLoop):
    """Names subgraphs, handles pauses and halts, and streams. Outside a job it changes nothing."""

    _attempt: Attempt | None = None
    _saver: AttemptSaver
    _path = ""
    # The attempt to stream updates to, also in a subgraph that stores nothing. It is None in a run
    # of the Agent Server's API, which `RecordingLoop` records.
    _streaming: Attempt | None = None
    # The local tool that runs this subgraph, and the write which records that the subgraph has been
    # left.
    _tool: RunningTool | None = None
    _left: Future[None] | None = None
    # For a graph that the ledger cannot continue from a checkpoint: where its calls are recorded.
    _around: Position | None = None

    def __init__(self, graph_input: Any, **options: Any) -> None:
        """Only keeps the arguments.

        The loop is set up on entry, where it can wait for its label.
        """
        self._graph_input, self._options, self._identity = graph_input, options, object()

    def _setting_up(self) -> Iterator[float]:
        """Sets the loop up.

        It yields the seconds to pause for, so sync and async loops share it.
        """
        graph_input, options = self._graph_input, self._options
        config = options["config"]
        saver = saver_in(config)
        job = saver.attempt if saver else current_attempt.get()
        is_stored = options["checkpointer"] is not None and options["durability"] == "sync"
        if saver and (not is_stored or config["configurable"].get(UNSTABLE_KEY)):
            options["config"] = patch_configurable(config, {UNSTABLE_KEY: True})
            if options["checkpointer"] is None:
                self.await_no_checkpoint()
        elif saver:
            self._saver, self._attempt = saver, saver.attempt
            # LangGraph's own pauses are skipped by any resume, also by one after a crash.
            self._before, options["interrupt_before"] = options["interrupt_before"], ()
            self._after, options["interrupt_after"] = options["interrupt_after"], ()
            if CONFIG_KEY_SCRATCHPAD in config["configurable"]:
                options["config"] = yield from self._as_subgraph(saver.attempt, config)
        if self._attempt is None:
            self._around = _position_around(config, options["checkpointer"], is_stored=is_stored)
        super().__init__(graph_input, **options)
        if job and job.stream and job.stream.modes:
            self.record_for(job, job.stream.modes)
        elif job and job.stream:
            self._streaming = job
        self._is_resumed = False
        self._tries: Counter[str] = Counter()
        if self._attempt:
            self._attempt.paths.enter(
                self.config["configurable"].get("checkpoint_ns", ""), self._path
            )

    def _as_subgraph(self, attempt: Attempt, config: Any) -> Generator[float, None, Any]:
        task = config["metadata"]["langgraph_checkpoint_ns"]
        self._path = attempt.paths.of(task)
        attempt.replies.keep(self._path)
        tool = running_tool.get()
        self._tool = tool if tool and tool.task == self._path else None
        try:
            label = yield from label_for(
                attempt.paths, config, self._options["nodes"], self._graph_input
            )
        except Halted as halted:
            self._halt(halted.halt)
        self._path += f"|{label}"
        if is_halted(attempt, self._path, tool):
            raise GraphInterrupt
        if config["configurable"]["checkpoint_ns"] != task:
            # With checkpointer=True, the subgraph keeps its state under its own name.
            return config
        named = {"checkpoint_ns": f"{task}|{label}", CONFIG_KEY_SCRATCHPAD: None}
        return patch_configurable(config, named)

    def before_input(self) -> None:
        has_input = self.input is not None and not isinstance(self.input, Command)
        if self._around:
            self._lend_position(self._around, has_input=has_input)
        if self._attempt:
            self._is_resumed = not has_input
            if FORMAT_KEY not in self.checkpoint_metadata:
                self._attempt.first_release_steps.add(self.checkpoint["id"])
            if self._tool:
                self._tool.open_subgraphs += 1
            if self.is_nested and has_input:
                # By LangGraph's rule, a subgraph with state would take an old run for its own.
                self._is_resumed = self.checkpoint_metadata.get(OWNER_KEY) == self._path
                self.config["configurable"][CONFIG_KEY_RESUMING] = self._is_resumed
                if not self._is_resumed:
                    self._begin_anew(self._attempt)

    def _lend_position(self, around: Position, *, has_input: bool) -> None:
        if around.has_own_saver:
            around.attempt.places.tasks_with_own_saver.add(around.place.task)
        if self.checkpoint["channel_versions"]:
            around = replace(around, has_saved_state=True)
            if not has_input:
                # The graph skips the steps that it has taken, so a call that equals an earlier one
                # is a new call.
                around = replace(around, series=f"{around.series}/from step {self.step}")
        self.config = patch_configurable(self.config, {AROUND_KEY: around})

    def _begin_anew(self, attempt: Attempt) -> None:
        if attempt.places.effects_within(self._path):
            self._halt(SWAPPED)
        kept = self.channels.get("messages")
        if kept and kept.is_available() and isinstance(self.input, dict):
            # An earlier job may have ended in this subgraph, with calls open.
            closing = open_calls.closing_messages(
                open_calls.open_calls(kept.get()), [], lambda _: False
            )
            self.input = open_calls.after_closing(closing, self.input)

    def _index_of(self, caller: Any, order: int, call: Any) -> int:
        """A `@task` is known by its arguments, where LangGraph goes by the order of calls."""
        if not (self._attempt and call):
            return order
        self._tries[caller.id] += order == 0  # The order begins again with each try of the caller.
        task, tool = self._attempt.paths.of(_namespace_of(caller)), running_tool.get()
        self._attempt.replies.keep(task)
        # A `@task` that a tool starts is not counted among the node's own, as a replay may skip the
        # tool.
        within = [tool.call_id] if tool and tool.scope == tool.call_id and tool.task == task else []
        what = fingerprint(getattr(call.func, "__name__", None), call.input, *within)
        run = (self._identity, self._tries[caller.id])
        return int(self._attempt.paths.label(caller.id, "", run, what))

    def _come_to(self, task: Any) -> Any:
        if self._attempt and task:
            paths = self._attempt.paths
            paths.entered.add(paths.of(_namespace_of(task)))
        return task

    def put_writes(self, task_id: str, writes: Any, *, cached: bool = False) -> None:
        # What a node makes of a halt must not reach its cache, which other jobs read.
        attempt = self._attempt
        spoiled = attempt and (attempt.stopped.is_set() or attempt.halts.spoils_task(task_id))
        if attempt and all(write[0] != ERROR for write in writes):
            attempt.replies.forget_task(task_id)
        if attempt:
            is_cut_short = spoiled or any(write[0] in (ERROR, INTERRUPT) for write in writes)
            attempt.thread_owners.end_task(task_id, has_finished=not is_cut_short)
        if self._streaming:
            self._stream_update(self._streaming, task_id, writes)
        self.record_updates(task_id, writes)
        store = self.checkpointer_put_writes
        # A thread's history shows its clients what each task of a run has returned.
        if attempt and not attempt.claim.run_settings and self._are_never_read(task_id, writes):
            self.checkpointer_put_writes = None
        try:
            super().put_writes(task_id, writes, cached=cached or bool(spoiled))
        finally:
            self.checkpointer_put_writes = store

    def _stream_update(self, attempt: Attempt, task_id: str, writes: Any) -> None:
        """Streams a task's update.

        LangGraph's own stream would repeat stored updates, and show what a node returned after a
        halt.
        """
        if attempt.stream and not (attempt.stopped.is_set() or attempt.halts.spoils_task(task_id)):
            for node, data in self.updates_in(task_id, writes).items():
                attempt.stream.update(self.checkpoint_ns, node, data)

    def _are_never_read(self, task_id: str, writes: Any) -> bool:
        """Whether these are the writes of a step's only task, which the next checkpoint holds."""
        is_alone = getattr(self, "tasks", {}).keys() == {task_id}
        return is_alone and not self.has_delta_channels and all(w[0] != ERROR for w in writes)

    def tick(self) -> bool:
        self.before_tick(is_resumed=self._is_resumed)
        has_work = super().tick()
        if self._attempt:
            if self._is_resumed and (
                change := changes.harmful(self, self._path, self._attempt.places)
            ):
                self._halt(Fail(change))
            self._is_resumed = False
            before = pauses.named(self._before, self.tasks.values())
            after: Any = self.checkpoint_metadata.get(_PAUSES_AFTER)
            # To the clients of a run, a graph with nothing left to do has ended.
            if (before or after) and (has_work or not self._attempt.claim.run_settings):
                ask = pauses.ask(self.checkpoint["id"], before, after or [])
                if not pauses.is_passed(ask, self.checkpoint["id"], self._attempt.claim):
                    self._halt(Park([ask]))
        return has_work

    def before_checkpoint(self, metadata: Any) -> None:
        if self._attempt:
            metadata[FORMAT_KEY] = 2
        if self._attempt and self.is_nested:
            metadata[OWNER_KEY] = self._path
        if self._attempt and self._after and metadata.get("source") == "loop":
            metadata[_PAUSES_AFTER] = pauses.named(self._after, self.tasks.values())

    def on_exit(self, error: BaseException | None) -> None:
        self.record_exit(error)
        if isinstance(error, GraphInterrupt) and not self.is_nested and self._is_halted_around():
            raise error  # A graph with its own thread_id would return as if it had paused itself.
        halts = self._attempt and self._attempt.halts
        if halts and isinstance(error, GraphInterrupt) and not halts.reasons:
            # The root graph would return as if it had reached its end.
            message = "A node raised GraphInterrupt itself. To ask a person, call interrupt()."
            halts.add(self._path, Fail(message))
        if self._attempt and self._tool:
            self._return_to(self._tool, self._attempt, error)
        elif self._attempt and self.is_nested and error is None:
            self._saver.note_finished(self.checkpoint_config)

    def _is_halted_around(self) -> bool:
        if (around := self._around) is None:
            return False
        return around.attempt.stopped.is_set() or around.attempt.halts.has_told(around.place.task)

    def _return_to(self, tool: RunningTool, attempt: Attempt, error: BaseException | None) -> None:
        """Records that the tool has left this subgraph.

        After a crash, a tool is entered again only if it was still in one.
        """
        if error is not None and (isinstance(error, GraphInterrupt) or attempt.stopped.is_set()):
            tool.halt()
            return
        tool.subgraph_errors += [error] if error else []
        tool.open_subgraphs -= 1
        self._left = self._saver.note_finished(self.checkpoint_config)

    def _halt(self, halt: Halt) -> NoReturn:
        assert self._attempt is not None
        self._attempt.halts.add(self._path, halt)
        self._attempt.halts.tell(self._path)
        if tool := running_tool.get():
            tool.halt()
        raise GraphInterrupt


def _position_around(config: Any, checkpointer: Any, *, is_stored: bool) -> Position | None:
    """The position that the calls of an unsteered graph are recorded under.

    A graph that is given its own thread_id has dropped its node's config, so the context is asked.
    """
    around = call_position_in(config) if is_in_graph(config) else current_call_position()
    if around is None:
        return None
    # On the job's saver, only a graph with checkpointer=True finds the state of an earlier run.
    task = config["metadata"].get("langgraph_checkpoint_ns")
    begins_empty = (
        is_stored and saver_in(config) and config["configurable"]["checkpoint_ns"] == task
    )
    has_own_saver = around.has_own_saver or not (checkpointer is None or begins_empty)
    return replace(around, has_own_saver=has_own_saver)


def _namespace_of(task: Any) -> str:
    return str(task.config["configurable"]["checkpoint_ns"])


class SteeredSyncLoop(_Steered, SyncPregelLoop):
    def __enter__(self) -> Self:
        for seconds in self._setting_up():
            time.sleep(seconds)
        return super().__enter__()

    def __exit__(self, *outcome: Any) -> bool | None:
        try:
            return super().__exit__(*outcome)
        finally:
            if self._left:
                self._left.result()

    def accept_push(self, task: Any, write_idx: int, call: Any = None) -> Any:
        return self._come_to(super().accept_push(task, self._index_of(task, write_idx, call), call))


class SteeredAsyncLoop(_Steered, AsyncPregelLoop):
    async def __aenter__(self) -> Self:
        for seconds in self._setting_up():
            await asyncio.sleep(seconds)
        return await super().__aenter__()

    async def __aexit__(self, *outcome: Any) -> bool | None:
        try:
            return await super().__aexit__(*outcome)
        finally:
            if self._left:
                await asyncio.wrap_future(self._left)

    async def aaccept_push(self, task: Any, write_idx: int, call: Any = None) -> Any:
        index = self._index_of(task, write_idx, call)
        return self._come_to(await super().aaccept_push(task, index, call))
