"""A LangGraph checkpoint saver on the ledger. Every write is fenced by one lease."""

import asyncio
from collections.abc import Sequence
from typing import Any, cast

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    get_checkpoint_id,
)
from langgraph.checkpoint.serde.types import TASKS

from holdover.ledger.connection.database import Database
from holdover.ledger.connection.writer import Writer
from holdover.ledger.sql.transaction import Lease
from holdover.ledger.state import checkpoints, deltas
from holdover.ledger.state.checkpoints import SEVERAL, CheckpointRow, Stream, WritesRow
from holdover.tasks.checkpoints import recent
from holdover.tasks.checkpoints.reader import (
    LedgerReader,
    Rebuilt,
    config_at,
    lineage_and_writes,
    rebuild,
    stream_of,
)
from holdover.tasks.checkpoints.serializer import MANY_SENDS, SERIALIZER

Writes = Sequence[tuple[str, Any]]


class CheckpointEncoder(LedgerReader):
    """Turns checkpoints and writes into rows.

    Unlike LangGraph's savers it copies nothing from the config, where secrets may be.
    """

    def _serialized(self, value: Any) -> deltas.Typed:
        return self.serde.dumps_typed(value)

    def _encoded(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
        operation_id: str,
    ) -> CheckpointRow:
        stream, parent_id = stream_of(config), get_checkpoint_id(config)
        parent = self._latest.get(stream)
        if parent and parent.checkpoint_id != parent_id:
            parent = None
        frame = dict(checkpoint)
        values = cast(dict[str, Any], frame.pop("channel_values"))
        known = parent.channels if parent else {}
        channels = {
            name: known[name]
            if name in known and name not in new_versions
            else self._serialized(value)
            for name, value in values.items()
        }
        framed = SERIALIZER.dumps_frame([frame, metadata])
        snapshot, body = deltas.encode(checkpoint["id"], framed, channels, parent)
        self._latest[stream] = snapshot
        return CheckpointRow(checkpoint["id"], parent_id, snapshot.base_id, operation_id, body)

    def _writes_row(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str
    ) -> WritesRow | None:
        if not writes:
            return None
        sends = [value for name, value in writes if name == TASKS]
        together = []
        # The Sends are packed as one value, so that an object which they share is stored once.
        if len(sends) >= MANY_SENDS:
            together = [(TASKS, SEVERAL, self._serialized(sends)[1])]
            writes = [write for write in writes if write[0] != TASKS]
        apart = [(name, *self._serialized(value)) for name, value in writes]
        body = ormsgpack.packb(apart + together)
        return WritesRow(config["configurable"]["checkpoint_id"], task_id, task_path, body)


class LedgerSaver(CheckpointEncoder):
    def __init__(self, database: Database, writer: Writer, lease: Lease) -> None:
        super().__init__(database)
        self._writer = writer
        self._lease = lease

    def _rebuilt(self, stream: Stream, checkpoint_id: str | None) -> Rebuilt | None:
        known = recent.of(stream)
        line, writes = self._database.read(lineage_and_writes, stream, checkpoint_id, known)
        if found := rebuild(line, writes, known):
            recent.keep(stream, found.snapshot)
        return found

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        row = self._checkpoint_row(config, checkpoint, metadata, new_versions)
        self._writer.submit(checkpoints.put, self._lease, stream_of(config), row).result()
        return config_at(stream_of(config), checkpoint["id"])

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        row = self._checkpoint_row(config, checkpoint, metadata, new_versions)
        await self._writer.write(checkpoints.put, self._lease, stream_of(config), row)
        return config_at(stream_of(config), checkpoint["id"])

    def _checkpoint_row(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> CheckpointRow:
        return self._encoded(config, checkpoint, metadata, new_versions, self._lease.operation_id)

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        if row := self._writes_row(config, writes, task_id, task_path):
            self._writer.submit(
                checkpoints.put_writes, self._lease, stream_of(config), row
            ).result()

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        if row := self._writes_row(config, writes, task_id, task_path):
            await self._writer.write(checkpoints.put_writes, self._lease, stream_of(config), row)

    def delete_thread(self, thread_id: str) -> None:
        self._latest.clear()
        self._writer.submit(checkpoints.delete_thread, self._lease, thread_id).result()

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)
