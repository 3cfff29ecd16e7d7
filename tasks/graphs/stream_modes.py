"""Has each graph of a run of the Agent Server's API record its states, tasks and checkpoints."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphInterrupt

from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.graphs.stream_callbacks import error_as_json
from holdover.tasks.internals.stream_modes import EmittingLoop
from holdover.tasks.streams.modes import Modes


class RecordingLoop(EmittingLoop):
    """Records a graph's stream modes, except for what follows from a halt."""

    _recorded: Attempt | None = None
    _modes: Modes
    _has_begun = False

    def record_for(self, attempt: Attempt, modes: Modes) -> None:
        is_root = self.config["configurable"].get("thread_id") == attempt.claim.thread_id
        # A graph that a node runs under its own thread_id has no namespace, yet is not the root.
        if self.checkpoint_ns or (is_root and not self.is_nested):
            self._recorded, self._modes = attempt, modes

    def before_tick(self, *, is_resumed: bool) -> None:
        if self._recorded and not self._has_begun:
            self._has_begun = True
            self._record_lifecycle({"event": "started"})
            if is_resumed:
                self._record_values(True)

    def after_step(self) -> None:
        if self._recorded:
            self._record_values(self._writes(), is_stored=self.checkpointer is not None)

    def after_interrupt(self) -> None:
        if self._recorded:
            self._record_values(self._writes(), is_stored=False)

    def record_exit(self, error: BaseException | None) -> None:
        if not (self._recorded and self._has_begun):
            return
        if isinstance(error, GraphInterrupt) or self._is_halted():
            self._record_lifecycle({"event": "interrupted"})
        elif error is None or isinstance(error, GraphBubbleUp):
            self._record_lifecycle({"event": "completed"})
        else:
            self._record_lifecycle({"event": "failed", "error": error_as_json(error)})

    def record_updates(self, task_id: str, writes: Any) -> None:
        if self._wants("update", task_id) and (stream := self._recorded and self._recorded.stream):
            self.give_message_ids(writes)
            for node, data in self.updates_in(task_id, writes).items():
                stream.update(self.checkpoint_ns, node, data)

    def on_emit(self, mode: str, payloads: Callable[[], Iterator[Any]]) -> None:
        if mode not in ("tasks", "checkpoints") or not self._wants(mode):
            return
        when = {"step": self.step - (mode == "checkpoints"), "at": datetime.now(UTC).isoformat()}
        for payload in payloads():
            if mode == "checkpoints":
                data, state = _checkpoint(payload), payload["values"]
                self._modes.record(mode, self.checkpoint_ns, data, state, **when)
            elif "input" in payload:
                state = payload.pop("input")
                self._modes.record(mode, self.checkpoint_ns, payload, state, **when)
            elif self._wants(mode, payload["id"]):
                self._modes.record(mode, self.checkpoint_ns, _with_error(payload), **when)

    def _record_values(self, writes: Any, *, is_stored: bool = True) -> None:
        written = [task.id for task in self._tasks() if task.writes]
        if not self._wants("values", *written):
            return
        parent = (self.prev_checkpoint_config or {}).get("configurable", {})
        # `step` is left out. With it, `@langchain/react` keeps the messages of a branch that it has
        # left.
        checkpoint = {"id": self.checkpoint["id"], "parent_id": parent.get("checkpoint_id")}
        for state in self.values_after(writes):
            self._modes.record("values", self.checkpoint_ns, is_stored and checkpoint, state)

    def _record_lifecycle(self, data: dict[str, Any]) -> None:
        if self.checkpoint_ns and self._modes.wants("lifecycle"):
            call_id = self.config.get("metadata", {}).get("lc_tool_call_id")
            named = {"tool_call_id": call_id} if call_id else {}
            self._modes.record("lifecycle", self.checkpoint_ns, data | named)

    def _wants(self, kind: str, *task_ids: str) -> bool:
        if not ((attempt := self._recorded) and self._modes.wants(kind, self.checkpoint_ns)):
            return False
        return not (self._is_halted() or any(map(attempt.halts.spoils_task, task_ids)))

    def _is_halted(self) -> bool:
        """Whether the graph is halted.

        A subgraph of a halted node counts too, as it is that node's reaction to the halt.
        """
        attempt = self._recorded
        assert attempt is not None
        path = attempt.paths.of("|".join(self.checkpoint_ns))
        return attempt.stopped.is_set() or bool(path and attempt.halts.has_told(path))

    def _tasks(self) -> list[Any]:
        return list(getattr(self, "tasks", {}).values())

    def _writes(self) -> list[Any]:
        return [write for task in self._tasks() for write in task.writes]


def _checkpoint(payload: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint event.

    Its configs are cut down to their places, as the rest of them is the job's context.
    """
    tasks = [_with_error(task) | {"state": _place(task["state"])} for task in payload["tasks"]]
    return {
        "config": _place(payload["config"]),
        "parent_config": _place(payload["parent_config"]),
        "metadata": payload["metadata"],
        "next": payload["next"],
        "tasks": tasks,
    }


def _place(config: Any) -> Any:
    names = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")
    return config and {
        "configurable": {
            key: value for key, value in config["configurable"].items() if key in names
        }
    }


def _with_error(task: dict[str, Any]) -> dict[str, Any]:
    error = task.get("error")
    return task | {"error": error_as_json(error)} if isinstance(error, BaseException) else task
