"""The saver that a running graph gets. It stores nothing that came of a halt or an error."""

from concurrent.futures import Future
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.serde.types import ERROR
from langgraph.errors import GraphInterrupt

from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import CheckpointRow, Stream, WritesRow
from holdover.ledger.state.deltas import Typed
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.checkpoints.reader import stream_of
from holdover.tasks.checkpoints.saver import LedgerSaver, Writes
from holdover.tasks.internals.langgraph import ERROR_SOURCE_NODE


class AttemptSaver(LedgerSaver):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt.services.database, attempt.services.writer, attempt.lease)
        self.attempt, claim = attempt, attempt.claim
        self.starts_empty = not claim.has_state
        self._begun: set[Stream] = set()

    @property
    def checkpoint_id(self) -> str | None:
        """The root graph's latest checkpoint."""
        latest = self._latest.get(Stream(self.attempt.claim.thread_id, ""))
        return latest.checkpoint_id if latest else None

    def note_finished(self, config: RunnableConfig) -> Future[None]:
        """Records that a subgraph has been left. This commits before the writes that follow."""
        stream = stream_of(config)
        self.attempt.paths.remember({stream.namespace: True})
        self._latest.pop(stream, None)
        return self._writer.submit(checkpoints.note_finished, self._lease, stream)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return None if self._is_known_empty(config) else super().get_tuple(config)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return None if self._is_known_empty(config) else await super().aget_tuple(config)

    def _is_known_empty(self, config: RunnableConfig) -> bool:
        stream = stream_of(config)
        is_own = stream.thread_id == self.attempt.claim.thread_id
        return self.starts_empty and is_own and stream not in self._begun

    def _serialized(self, value: Any) -> Typed:
        """Searches each whole value for secrets, as a stored row may hold only part of one."""
        typed = super()._serialized(value)
        self.attempt.secret_watch.look_at(typed[1])
        return typed

    def _checkpoint_row(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> CheckpointRow:
        graph = self.attempt.paths.of(stream_of(config).namespace)
        if self.attempt.stopped.is_set() or self.attempt.halts.spoils_graph(graph):
            raise GraphInterrupt
        row = super()._checkpoint_row(config, checkpoint, metadata, new_versions)
        self._begun.add(stream_of(config))
        return row

    def _writes_row(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str
    ) -> WritesRow | None:
        # A node whose router raised has outputs, and with them stored would count as finished.
        channels = {channel for channel, _ in writes}
        if ERROR_SOURCE_NODE in channels:
            # The node's error handler has taken over, so the node will not run again.
            writes = [write for write in writes if write[0] in (ERROR, ERROR_SOURCE_NODE)]
        elif ERROR in channels:
            return None
        if self.attempt.stopped.is_set() or self.attempt.halts.spoils_task(task_id):
            return None
        return super()._writes_row(config, writes, task_id, task_path)
