"""Takes a finished graph back to the step that gave an unusable reply, so a retry asks again.

The step runs again from its own checkpoint, as after a crash, and so finds the calls that it made.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import ormsgpack
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, get_checkpoint_id
from langgraph.types import Command

from holdover.ledger.calls import recorded
from holdover.ledger.execution import replies
from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import CheckpointRow, Stream
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.saver import AttemptSaver
from holdover.tasks.checkpoints.reader import stream_of
from holdover.tasks.endings.useless_replies import fault_of


@dataclass
class WayBack:
    # The reply came with the job's input, or from an earlier job of the thread.
    is_inherited: bool = False
    # The checkpoint to restart from, for the graph and for each subgraph that the reply came
    # through. Empty if the graph cannot be rewound.
    starts: dict[Stream, CheckpointTuple] = field(default_factory=dict)


class RewindingSaver(AttemptSaver):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self.has_advanced = False
        self._starts: dict[Stream, CheckpointTuple] = {}

    def way_back(self, reply: AIMessage) -> WayBack:
        """Finds the checkpoints from before the reply. This reads the ledger, and so blocks."""
        thread_id, operation_id = self.attempt.claim.thread_id, self._lease.operation_id
        namespaces = self._database.read(checkpoints.subgraphs_of, thread_id, operation_id)
        way, undone = WayBack(), set[str]()
        for namespace in ["", *namespaces]:
            stream = Stream(thread_id, namespace)
            line = list(self._back_to_before(reply, stream))
            if line and _holds(line[-1].checkpoint["channel_values"], reply):
                if not namespace:
                    return WayBack(is_inherited=True)
            elif (at := _step_that_gave(reply, line)) is not None:
                way.starts[stream] = _without(reply, line[at])
                undone |= {each.checkpoint["id"] for each in line[:at]}
            elif not namespace:
                return WayBack()
        # Later steps would get new IDs, and so would make their calls a second time.
        calls = self._database.read(recorded.of_operation, operation_id).values()
        has_acted = any(c.may_have_had_an_effect and undone & {*c.place.steps} for c in calls)
        # A call or a question in its own node depends on a kept reply, so it would be given again.
        kept = self._database.read(replies.of_operation, operation_id)
        is_kept = reply.id and any(ormsgpack.packb(reply.id) in row for row in kept)
        return WayBack() if has_acted or is_kept else way

    def rewind(self, way: WayBack) -> None:
        self._starts = dict(way.starts)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        start = None if get_checkpoint_id(config) else self._starts.get(stream_of(config))
        return start or super().get_tuple(config)

    def _checkpoint_row(self, config: RunnableConfig, *args: Any, **options: Any) -> CheckpointRow:
        row = super()._checkpoint_row(config, *args, **options)
        self.has_advanced = True
        self._starts.pop(stream_of(config), None)
        return row

    def _back_to_before(self, reply: AIMessage, stream: Stream) -> Iterable[CheckpointTuple]:
        """Checkpoints, newest first, down to one without the reply or to the run's first."""
        where = {"thread_id": stream.thread_id, "checkpoint_ns": stream.namespace}
        config: RunnableConfig | None = {"configurable": where}
        fork_began_at = self.attempt.fork and self.attempt.fork.copy_id
        while config and (each := super().get_tuple(config)):
            yield each
            values = each.checkpoint["channel_values"]
            lacks_it = isinstance(values.get("messages"), list) and not _holds(values, reply)
            is_first = each.metadata["source"] == "input" or each.checkpoint["id"] == fork_began_at
            config = None if lacks_it or is_first else each.parent_config


def _step_that_gave(reply: AIMessage, line: list[CheckpointTuple]) -> int | None:
    """A delta channel's value is only in the writes, and a lone task's only in the checkpoint."""
    for at in reversed(range(len(line))):
        if _holds(line[at].pending_writes, reply):
            return at
        if at and _holds(line[at - 1].checkpoint["channel_values"], reply):
            return at
    return None


def _without(reply: AIMessage, start: CheckpointTuple) -> CheckpointTuple:
    """Drops the writes of the task that gave the reply. Its parallel tasks stay finished."""
    writes = start.pending_writes or []
    givers = {task for task, _, value in writes if _holds(value, reply)}
    return start._replace(pending_writes=[each for each in writes if each[0] not in givers])


def _holds(value: Any, reply: AIMessage) -> bool:
    if isinstance(value, AIMessage):
        return value.id in (reply.id, None) and fault_of(value) == fault_of(reply)
    if isinstance(value, Command):
        value = value.update
    if isinstance(value, Mapping):
        value = [*value.values()]
    return isinstance(value, list | tuple) and any(_holds(each, reply) for each in value)
