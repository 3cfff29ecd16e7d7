"""Where in the attempt's graph the running code stands."""

from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NoReturn

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.errors import GraphInterrupt

from holdover.errors import HoldoverError
from holdover.ledger.calls.records import Place
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.saver import AttemptSaver
from holdover.tasks.endings.kinds import Fail, Halt
from holdover.tasks.internals.langgraph import CONFIG_KEY_CHECKPOINTER, runtime_in
from holdover.tasks.replay.paths import scope_of

# Set in the config of a subgraph that does not store each step, and so has new task IDs each time.
UNSTABLE_KEY = "__holdover_unstable"

current_attempt: ContextVar[Attempt | None] = ContextVar("holdover_attempt", default=None)
# The local tool whose function is running. A replay skips it, and so would skip what it calls.
enclosing_tool: ContextVar[str | None] = ContextVar("holdover_tool", default=None)


@dataclass(frozen=True)
class Position:
    attempt: Attempt
    place: Place
    # Tells one try of a node from the next.
    run: Hashable

    @property
    def path(self) -> str:
        """The task's, and within it the tool call's."""
        return f"{self.place.task}|{scope_of(self.place.tool_call_id)}"

    def halt(self, halt: Halt) -> NoReturn:
        self.attempt.halts.add(self.path, halt)
        self.attempt.halts.tell(self.path)
        raise GraphInterrupt  # LangGraph lets the other tasks of the step finish.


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


def here(what: str) -> Position:
    """The position from which `what` is called. Raises unless it may go ahead."""
    config = ensure_config()
    where, attempt = config["configurable"], attempt_in(config)
    if outer := enclosing_tool.get():
        _refuse(f"{what} was called within the tool {outer}. Call it from the node instead.")
    if attempt is None or where.get(UNSTABLE_KEY):
        _refuse(
            f"{what} was called from a place that Holdover cannot find again after a crash, so it "
            "was not run. Call it from a node of the agent's graph or of a subgraph, and give that "
            "subgraph no thread_id, no durability and no checkpointer=False. For threads, use "
            "LangChain's ContextThreadPoolExecutor."
        )
    steps = where["checkpoint_map"]
    task = attempt.paths.of(where["checkpoint_ns"])
    place = Place(task, config["metadata"].get("lc_tool_call_id"), steps[""], [*steps.values()])
    position = Position(attempt, place, run_in(config))
    if attempt.stopped.is_set() or attempt.halts.has_told(position.path):
        raise GraphInterrupt
    return position


def _refuse(message: str) -> NoReturn:
    if attempt := current_attempt.get():
        attempt.halts.add("", Fail(message))
        attempt.halts.tell("")
    raise HoldoverError(message)
