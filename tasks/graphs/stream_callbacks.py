"""The stream modes `tools` and `events`, which are made from LangChain's callbacks."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.constants import TAG_HIDDEN

from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.endings.results import plain
from holdover.tasks.internals.stream_modes import EventsHandler, StreamToolCallHandler
from holdover.tasks.replay.paths import task_id_of
from holdover.tasks.streams.modes import NO_STATE, Modes
from holdover.tasks.streams.secrets import ChunkFilter


def error_as_json(error: BaseException) -> dict[str, str]:
    return {"error": type(error).__name__, "message": str(error)}


class Tools(BaseCallbackHandler):
    """Records the mode `tools`.

    It wraps LangGraph's handler, whose mere presence would make every model stream.
    """

    run_inline = True

    def __init__(self, attempt: Attempt, modes: Modes) -> None:
        self._attempt, self._modes = attempt, modes
        self._running: dict[UUID, StreamToolCallHandler] = {}

    def on_tool_start(self, *args: Any, **run: Any) -> None:
        metadata = run.get("metadata") or {}

        def record(emitted: Any) -> None:
            namespace, _, data = emitted
            if not _is_spoiled(self._attempt, metadata):
                self._modes.record("tools", namespace, data)

        handler = StreamToolCallHandler(record, self._modes.has_subgraphs)
        self._running[run["run_id"]] = handler
        handler.on_tool_start(*args, **run)

    def on_tool_end(self, *args: Any, **run: Any) -> None:
        if handler := self._running.pop(run["run_id"], None):
            handler.on_tool_end(*args, **run)

    def on_tool_error(self, *args: Any, **run: Any) -> None:
        if handler := self._running.pop(run["run_id"], None):
            handler.on_tool_error(*args, **run)


class Events(EventsHandler):
    def __init__(self, attempt: Attempt, modes: Modes) -> None:
        super().__init__()
        self._attempt, self._modes = attempt, modes
        # For each run that has streamed: the event of its last chunk, and the filter that holds
        # back the start of a secret.
        self._streaming: dict[str, tuple[dict[str, Any], ChunkFilter]] = {}

    def on_event(self, event: dict[str, Any]) -> None:
        if TAG_HIDDEN in event["tags"] or _is_spoiled(self._attempt, event["metadata"]):
            return
        with self._modes.harmless():
            if event["event"].endswith("_stream"):
                self._on_chunk(event)
                return
            if streamed := self._streaming.pop(event["run_id"], None):
                self._record_chunks(streamed[0], streamed[1].rest())
            elif event["event"] == "on_chain_end" and _is_of_a_node(event):
                chunk = {"chunk": event["data"].get("output")}
                self._record(event | {"event": "on_chain_stream", "data": chunk})
            self._record(event)

    def _on_chunk(self, event: dict[str, Any]) -> None:
        _, held = self._streaming.get(event["run_id"], (None, ChunkFilter(self._modes.secrets)))
        self._streaming[event["run_id"]] = event, held
        chunk = plain(event["data"]["chunk"])
        if not (isinstance(chunk, dict) and str(chunk.get("type")).endswith("MessageChunk")):
            chunk = {"type": None, "content": chunk}
        elif self._modes.secrets:  # LangChain derives these from the pieces that are held back.
            chunk |= {name: [] for name in ("tool_calls", "invalid_tool_calls") if name in chunk}
        self._record_chunks(event, held.passing(chunk))

    def _record_chunks(self, event: dict[str, Any], chunks: list[dict[str, Any]]) -> None:
        for chunk in chunks:
            self._record(event | {"data": {"chunk": chunk if chunk["type"] else chunk["content"]}})

    def _record(self, event: dict[str, Any]) -> None:
        data, state = event["data"], NO_STATE
        if event["event"] != "on_custom_event":
            data = dict(data)
            state = data.pop("input", NO_STATE)
            if not (event["parent_ids"] or event["event"].endswith("_start")):
                state = NO_STATE  # `astream_events` leaves the input out here too.
            if isinstance(data.get("error"), BaseException):
                data["error"] = error_as_json(data["error"])
        if (run := self._attempt.claim.run_settings) and event["parent_ids"]:
            event = event | {"parent_ids": [run.run_id, *event["parent_ids"][1:]]}
        elif run:  # Clients know the graph's own events by the run's ID.
            event = event | {"run_id": run.run_id, "name": self._attempt.claim.agent}
        self._modes.record("events", (), event | {"data": data}, state)


def _is_of_a_node(event: Mapping[str, Any]) -> bool:
    return any(tag.startswith("graph:step:") for tag in event["tags"])


def _is_spoiled(attempt: Attempt, metadata: Mapping[str, Any]) -> bool:
    if attempt.stopped.is_set():
        return True
    if task := metadata.get("langgraph_checkpoint_ns"):
        return attempt.halts.spoils_task(task_id_of(task))
    return bool(attempt.halts.reasons)
