"""The private names behind LangGraph's stream modes, and LangChain's `astream_events`."""

from collections.abc import Callable, Iterator
from typing import Any

from langgraph.errors import GraphInterrupt

from holdover.library_check import private_names_of, require_attributes
from holdover.tasks.internals.langgraph import HookedLoop

with private_names_of("langgraph"):
    from langgraph.pregel._io import map_output_values
    from langgraph.pregel._messages import ensure_message_ids
    from langgraph.pregel._tools import StreamToolCallHandler

    require_attributes(HookedLoop, "_emit")

with private_names_of("langchain-core"):
    from langchain_core.tracers.event_stream import _AstreamEventsCallbackHandler

    require_attributes(_AstreamEventsCallbackHandler, "_send")

__all__ = ["StreamToolCallHandler"]


class EmittingLoop(HookedLoop):
    """LangGraph's loop, with hooks for what it would stream."""

    def on_emit(self, mode: str, payloads: Callable[[], Iterator[Any]]) -> None:
        """Called for each stream event, whether or not anybody has asked for its mode."""

    def after_step(self) -> None:
        """The step's writes are applied, and its checkpoint has an ID."""

    def after_interrupt(self) -> None:
        """The root graph has applied the writes of those tasks that did finish."""

    def values_after(self, writes: Any) -> Iterator[Any]:
        """The state, if `writes` is True or has changed it."""
        return map_output_values(self.output_keys, writes, self.channels)

    def give_message_ids(self, writes: Any) -> None:
        """Gives the messages their IDs now, which LangGraph does only when it stores the writes."""
        ensure_message_ids(self.specs, writes)

    def _emit(self, mode: Any, values: Any, *args: Any, **kwargs: Any) -> None:
        self.on_emit(mode, lambda: values(*args, **kwargs))
        super()._emit(mode, values, *args, **kwargs)

    def _put_checkpoint(self, metadata: Any) -> None:
        is_step = metadata is not self.checkpoint_metadata and metadata.get("source") == "loop"
        super()._put_checkpoint(metadata)
        if is_step:
            self.after_step()

    def _suppress_interrupt(self, kind: Any, error: Any, traceback: Any) -> bool | None:
        is_suppressed = super()._suppress_interrupt(kind, error, traceback)
        if is_suppressed and isinstance(error, GraphInterrupt):
            self.after_interrupt()
        return is_suppressed


class EventsHandler(_AstreamEventsCallbackHandler, StreamToolCallHandler):
    """Gives `on_event` what `astream_events` would yield.

    LangGraph runs nodes through `astream` for any other handler than its own, so this poses as
    one. A job's nodes must run in the same way whoever watches.
    """

    def __init__(self) -> None:
        super().__init__(stream=None, subgraphs=True)

    def on_event(self, event: dict[str, Any]) -> None: ...

    def _send(self, event: Any, event_type: str) -> None:
        self.on_event(event)
