"""Records the stream modes that a run of the Agent Server's API has asked for."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic_core import PydanticSerializationError

from holdover.run_settings import RunSettings
from holdover.tasks.endings.results import plain
from holdover.tasks.replay.paths import without_labels
from holdover.tasks.streams.buffer import Buffer
from holdover.tasks.streams.conversations import Conversations
from holdover.tasks.streams.secrets import Secrets
from holdover.tasks.streams.states import States

NO_STATE: Any = object()

# The types of the parts that each mode is made from, where they are not named as it is.
_MADE_FROM = {
    "updates": ["update"],
    "messages": ["token"],
    "messages-tuple": ["token"],
    "debug": ["tasks", "checkpoints"],
}
# These types are recorded for subgraphs even without `stream_subgraphs`.
_AT_ANY_DEPTH = {"lifecycle", "events"}


class Modes:
    """Records parts from any thread.

    A value that cannot be serialized is omitted, and never raises.
    """

    def __init__(self, run: RunSettings, buffer: Buffer, secrets: Secrets) -> None:
        self._types = {each for mode in run.stream_modes for each in _MADE_FROM.get(mode, [mode])}
        self.has_subgraphs = run.stream_subgraphs
        self.secrets = secrets
        self.harmless = buffer.harmless
        self._buffer = buffer
        self._states = States()
        self._conversations = Conversations(secrets)

    def wants(self, kind: str, namespace: Iterable[str] = ()) -> bool:
        is_in_reach = self.has_subgraphs or kind in _AT_ANY_DEPTH or not any(namespace)
        return kind in self._types and is_in_reach

    def record(
        self, kind: str, namespace: Iterable[str], data: Any, state: Any = NO_STATE, **more: Any
    ) -> None:
        """Add a part.

        `state` is the data that repeats from step to step, and is stored as a change.
        """
        with self.harmless():
            shown = without_labels(namespace)
            part = {"type": kind, "namespace": shown, "data": self._plain(data), **more}
            if not isinstance(state, Mapping):
                part |= {} if state is NO_STATE else {"state": self._plain(state)}
                self._buffer.add(part, len(json.dumps(part)))
                return
            graph = "|".join(shown)
            texts = {
                self.secrets.redact(str(key)): self._text(f"{graph}|{key}", each)
                for key, each in state.items()
            }
            with self._buffer.lock:
                changes = part["changes"] = self._states.changes_to(graph, texts)
                if self._buffer.add(part, len(json.dumps(part))):
                    self._states.apply(graph, changes)

    def _plain(self, value: Any) -> Any:
        return self.secrets.redact(plain(value))

    def _text(self, place: str, value: Any) -> str:
        kinds = set(map(type, value)) if isinstance(value, list) else ()
        if kinds and all(issubclass(kind, BaseMessage) for kind in kinds):
            with contextlib.suppress(PydanticSerializationError), self._buffer.lock:
                return self._conversations.text_of(place, value)
        return self.secrets.redact_json(json.dumps(plain(value)))
