"""Where in the attempt's graph the running code stands."""

import asyncio
from collections.abc import Hashable, Mapping
from contextvars import Context, ContextVar
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt

from holdover.errors import HoldoverError
from holdover.ledger.calls.records import Place
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.running_tool import RunningTool, running_tool
from holdover.tasks.attempt.saver import AttemptSaver
from holdover.tasks.concurrency.loops import start_on
from holdover.tasks.concurrency.thread_owners import Owner, current_owner
from holdover.tasks.endings.kinds import Fail, Halt, Park
from holdover.tasks.internals.langgraph import CONFIG_KEY_CHECKPOINTER, runtime_in
from holdover.tasks.replay.paths import parts, scope_of, task_id_of

# Set in the config of a subgraph that does not store each step, and so has new task IDs each time.
UNSTABLE_KEY = "__holdover_unstable"
# Set in the config of such a subgraph: the `Position` that the calls in it are recorded under.
AROUND_KEY = "__holdover_around"
# How long a node may keep running once a call on one of its threads has been halted.
HALT_REACHES_NODE_WITHIN_SECONDS = 30

current_attempt: ContextVar[Attempt | None] = ContextVar("holdover_attempt", default=None)
# The ID of the operation whose code is running. Unlike `current_attempt`, it stays set in the job's
# hooks.
current_operation: ContextVar[str | None] = ContextVar("holdover_operation", default=None)
# The running node's config, which LangChain drops for a runnable with a `configurable` of its own.
_node_config: ContextVar[RunnableConfig | None] = ContextVar("holdover_node", default=None)


@dataclass(frozen=True)
class Position:
    attempt: Attempt
    place: Place
    # Tells one try of a node from the next.
    run: Hashable
    # What tells this part of the task from others: the model's tool call, or the tool that runs.
    scope: str | None
    # The innermost local tool that the code runs in.
    tool: RunningTool | None
    # The remaining fields are for code that has no stable place, and borrows the one around it.
    # `series` names the way down to that code. Each series counts its calls and replies apart.
    series: str = ""
    # The IDs of the tasks on that way, which are new each time that the node runs.
    inner_tasks: tuple[str, ...] = ()
    # Set if the code runs on a plain thread.
    owner: "Owner[Position] | None" = None
    # The code runs in a graph that saves its own state, and so may not take the same steps again.
    has_own_saver: bool = False
    # That graph has loaded a state, to which a reply that was kept earlier may not fit.
    has_saved_state: bool = False

    @property
    def filed_under(self) -> str | None:
        """The scope in the IDs of calls and in kept replies."""
        return f"{self.scope}{self.series}" if self.series else self.scope

    @property
    def path(self) -> str:
        return f"{self.place.task}|{scope_of(self.scope)}"

    @property
    def is_from_first_release(self) -> bool:
        """Whether 0.1.0 began this step.

        That release recorded no plain tools, and gave them no scopes.
        """
        return self.place.steps[-1] in self.attempt.first_release_steps

    def go_ahead(self, *, only_reads: bool = False) -> None:
        """Keeps the replies that a new call or question may depend on.

        Raises GraphInterrupt if the code has been halted.
        """
        attempt = self.attempt
        if attempt.stopped.is_set() or is_halted(attempt, self.path, self.tool):
            raise GraphInterrupt
        attempt.replies.keep(self.place.task, only_reads=only_reads)

    def note_halt(self, halt: Halt) -> None:
        self.attempt.halts.add(self.path, halt)
        if self.owner:
            stop_if_stuck(self.owner, HALT_REACHES_NODE_WITHIN_SECONDS)
        if self.tool:
            self.tool.halt()
            is_own = self.tool.task == self.place.task
            self.tool.has_met_trouble |= is_own and not isinstance(halt, Park)

    def halt(self, halt: Halt) -> NoReturn:
        self.note_halt(halt)
        self.attempt.halts.tell(self.path)
        raise GraphInterrupt  # LangGraph lets the other tasks of the step finish.


def stop_if_stuck(owner: Owner[Position], seconds: float) -> None:
    """Stops the attempt if the owner's node is still running after `seconds`.

    A node that waits for a halted thread's result on a queue or an event would wait forever.
    """
    if position := owner.position:
        Context().run(start_on, position.attempt.services.loop, _stop_after(owner, seconds))


async def _stop_after(owner: Owner[Position], seconds: float) -> None:
    await asyncio.sleep(seconds)
    if position := owner.position:
        attempt = position.attempt
        await attempt.calls.finish()
        if owner.position and attempt.halts.reasons:
            attempt.stop(Park([]))  # An empty Park leaves the ending to the halts before it.


def saver_in(config: RunnableConfig) -> AttemptSaver | None:
    saver = config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER)
    return saver if isinstance(saver, AttemptSaver) else None


def attempt_in(config: RunnableConfig) -> Attempt | None:
    """The attempt whose graph has this config. LangGraph hands only the saver down to all of it."""
    saver = saver_in(config)
    return saver.attempt if saver else None


def run_in(config: RunnableConfig) -> Hashable:
    execution = runtime_in(config).execution_info
    assert execution is not None
    return execution.node_first_attempt_time, execution.node_attempt


def scope_in(task: str, metadata: Mapping[str, Any]) -> str | None:
    tool = running_tool.get()
    return tool.scope if tool and tool.task == task else metadata.get("lc_tool_call_id")


def is_halted(attempt: Attempt, path: str, tool: RunningTool | None) -> bool:
    """Whether the code at `path` is halted. A halt outside the running tool does not count."""
    return attempt.halts.has_told(path, within=tool.path if tool else "")


def position_in(config: RunnableConfig) -> Position | None:
    """The running code's own place, or None if that could not be found again after a crash."""
    attempt, where = attempt_in(config), config.get("configurable", {})
    if attempt is None or where.get(UNSTABLE_KEY) or not where.get("checkpoint_map"):
        return None
    steps, metadata, tool = where["checkpoint_map"], config.get("metadata", {}), running_tool.get()
    task = attempt.paths.of(where["checkpoint_ns"])
    within = [each.call_id for each in tool.outwards()] if tool else []
    place = Place(task, metadata.get("lc_tool_call_id"), steps[""], [*steps.values()], within)
    return Position(attempt, place, run_in(config), scope_in(task, metadata), tool)


def is_in_graph(config: RunnableConfig) -> bool:
    """Whether the config is that of a job's graph, or of any graph that runs within it."""
    return attempt_in(config) is not None or AROUND_KEY in config.get("configurable", {})


def note_node_config(config: RunnableConfig) -> None:
    if is_in_graph(config):
        _node_config.set(config)


def call_position_in(config: RunnableConfig) -> Position | None:
    """Where a call or a model's reply is recorded: its own place, or the nearest stable one.

    None outside a job, and on a thread that no running node owns.
    """
    if position := position_in(config):
        return position
    where, metadata = config.get("configurable", {}), config.get("metadata", {})
    around: Position | None
    if around := where.get(AROUND_KEY):
        series = f"/{metadata.get('langgraph_node')}"
        tasks = [task_id_of(part) for part in parts(where.get("checkpoint_ns", ""))]
    elif (node := _node_config.get()) and node is not config:
        around, series, tasks = call_position_in(node), "/runnable", []
    else:
        owner = current_owner.get()
        around, series, tasks = owner.position if owner else None, "", []
    if around is None or (around.owner and around.owner.position is None):
        return None
    tool = running_tool.get() or around.tool
    place = replace(
        around.place,
        tool_call_id=metadata.get("lc_tool_call_id", around.place.tool_call_id),
        within=[each.call_id for each in tool.outwards()] if tool else [],
    )
    return replace(
        around,
        place=place,
        scope=tool.scope if tool and tool.task == place.task else around.scope,
        tool=tool,
        series=around.series + series,
        inner_tasks=(*around.inner_tasks, *tasks),
    )


def current_call_position() -> Position | None:
    return call_position_in(var_child_runnable_config.get() or {})


def refuse_unstable(what: str) -> NoReturn:
    message = (
        f"{what} was called from a place that Holdover cannot find again after a crash, so it "
        "was not run. Call it from a running node, and not from a factory, a hook or a thread "
        "that jobs share. A subgraph around it must have no thread_id and no checkpointer of its "
        "own. interrupt() and the waits also rule out checkpointer=False, and any thread but "
        "those of LangChain's ContextThreadPoolExecutor and asyncio.to_thread."
    )
    if attempt := current_attempt.get():
        attempt.halts.add("", Fail(message))
        attempt.halts.tell("")
    raise HoldoverError(message)


def leave_graph() -> None:
    """Detaches this context from the job, so that a hook's own tools are not taken for calls."""
    var_child_runnable_config.set(None)
    _node_config.set(None)
    current_owner.set(None)
    current_attempt.set(None)
    running_tool.set(None)
