"""Makes an attempt's stored parts whole again, as far as the caller may see them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from holdover.agent_server.checkpoints import shown_namespace
from holdover.agent_server.visibility import View
from holdover.ledger.streams.news import Batch
from holdover.producers.client.following import user_view
from holdover.tasks.streams.states import States, as_object

# A part as it was stored. Its `state`, if it has one, is JSON text, so that it need not be parsed.
Part = dict[str, Any]


class Parts:
    """Rebuilds a run's parts. It must be given all of the run's batches, in order."""

    def __init__(self, thread_id: str, confined: View | None) -> None:
        self._thread_id, self._confined = thread_id, confined
        self._attempt, self._states = 0, States()

    def numbered(self, batch: Batch) -> Iterator[tuple[int, Part]]:
        if batch.attempt != self._attempt:
            self._attempt, self._states = batch.attempt, States()
        for number, part in enumerate(batch.parts, batch.last_part - len(batch.parts) + 1):
            if "changes" in part:
                texts = self._states.apply("|".join(part["namespace"]), part.pop("changes"))
                part["state"] = as_object(texts)
            elif "state" in part:
                part["state"] = json.dumps(part["state"])
            if part.get("only_for") == ("operators" if self._confined else "user"):
                continue
            if self._confined is None or _narrow(part, self._confined):
                self._rename(part)
                yield number, part

    def _rename(self, part: Part) -> None:
        data = part["data"] if part["type"] in ("tasks", "checkpoints", "events") else part
        if data.get("metadata"):
            data["metadata"] = self._shown(data["metadata"])
        if part["type"] == "checkpoints":
            states = (task["state"] for task in data["tasks"])
            for config in filter(None, (data["config"], data["parent_config"], *states)):
                config["configurable"] = self._shown(config["configurable"])

    def _shown(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Return metadata without Holdover's internal keys and names."""
        shown = {key: value for key, value in metadata.items() if not key.startswith("holdover")}
        for key, value in shown.items():
            if key.endswith("checkpoint_ns") and isinstance(value, str):
                shown[key] = shown_namespace(value)
            elif key in ("parents", "checkpoint_map") and isinstance(value, dict):
                shown[key] = {shown_namespace(name): each for name, each in value.items()}
            elif key == "thread_id":
                shown[key] = self._thread_id
        return shown


def _narrow(part: Part, view: View) -> bool:
    """Remove from a part what a user's key may not see. Returns False if that is all of it."""
    assert view.keys is not None
    kind, data = part["type"], part.get("data", {})
    if kind in ("events", "tools"):  # They tell of every call, also of those within a node.
        return False
    if kind not in ("values", "tasks", "checkpoints"):
        return user_view.narrow(part, view.keys)
    if part["namespace"]:
        return False
    if kind == "tasks":
        data.pop("metadata", None)
    for task in [data] if kind == "tasks" else data["tasks"] if kind == "checkpoints" else ():
        if "result" in task:
            task["result"] = user_view.narrowed_update(task["result"], view.keys)
    if "state" in part:
        state = json.loads(part["state"])
        is_state = isinstance(state, dict) or kind != "tasks"
        part["state"] = json.dumps(view.values(state) if is_state else None)
    return True
