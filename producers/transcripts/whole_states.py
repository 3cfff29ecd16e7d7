"""The root graph's state at a checkpoint, with its delta channels as far as they can be rebuilt."""

from typing import Any

from holdover.ledger.connection.database import Database
from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import Stream
from holdover.ledger.state.encoding import as_json
from holdover.ledger.transcripts import Branch
from holdover.producers.transcripts.messages import message_in
from holdover.producers.transcripts.states import States, frame_of, is_internal, writes_in

_REMOVE_ALL = "__remove_all__"


def state_at(
    database: Database, branch: Branch, states: States, checkpoint_id: str
) -> dict[str, Any]:
    if (snapshot := states.at("", checkpoint_id)) is None:
        return {}
    state = {name: as_json(data) for name, (_, data) in snapshot.channels.items()}
    ancestors = [node.checkpoint_id for node in branch.tree.back_from(checkpoint_id)]
    for name, age in frame_of(snapshot).delta_channels.items():
        if name in state:
            continue
        # The channel's last snapshot, if it has one, is `age` steps back.
        since = ancestors[1 : age + 1][::-1]
        oldest = states.at("", since[0]) if since else None
        seed = as_json(oldest.channels[name][1]) if oldest and name in oldest.channels else None
        rows = database.read(checkpoints.writes_of, Stream(branch.thread_id, ""), since)
        writes = [
            v for at in since for channel, v in writes_in(rows.get(at, ())) if channel == name
        ]
        if writes or seed is not None:
            state[name] = _folded(seed, writes)
    # The functional API has no other state.
    state = {"previous" if name == "__previous__" else name: each for name, each in state.items()}
    return {name: value for name, value in state.items() if not is_internal(name)}


def _folded(seed: Any, writes: list[Any]) -> Any:
    """Merges a delta channel's writes if they are messages. Others need the graph's reducer."""
    lists = [each if isinstance(each, list) else [each] for each in (seed or [], *writes)]
    items = [item for each in lists for item in each]
    if not all(message_in(item, may_be_plain=True) or _is_removal(item) for item in items):
        return {"snapshot": seed, "writes": writes}
    by_id: dict[Any, Any] = {}
    for at, item in enumerate(items):
        if not _is_removal(item):
            by_id[item.get("id") or at] = item
        elif item["id"] == _REMOVE_ALL:
            by_id.clear()
        else:
            by_id.pop(item["id"], None)
    return list(by_id.values())


def _is_removal(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "remove" and "id" in item
