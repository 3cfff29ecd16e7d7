"""A LangGraph checkpoint saver on the ledger. Every write is fenced by one lease."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, cast

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    PendingWrite,
    get_checkpoint_id,
)

from holdover.ledger.connection.database import Database
from holdover.ledger.connection.writer import Writer
from holdover.ledger.sql.transaction import Lease, Transaction
from holdover.ledger.state import checkpoints, deltas
from holdover.ledger.state.checkpoints import CheckpointRow, Stream, WritesRow
from holdover.tasks.checkpoints.serializer import SERIALIZER

Writes = Sequence[tuple[str, Any]]


class LedgerSaver(BaseCheckpointSaver[int]):
    """Unlike the stock savers it copies nothing from the config, where secrets may be."""

    def __init__(self, database: Database, writer: Writer, lease: Lease) -> None:
        super().__init__(serde=SERIALIZER)
        self._database = database
        self._writer = writer
        self._lease = lease
        self._latest: dict[Stream, deltas.Snapshot] = {}

    # Reading

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        stream, wanted = stream_of(config), get_checkpoint_id(config)
        line, writes = self._database.read(_lineage_and_writes, stream, wanted)
        if not line:
            return None
        last = line[-1]
        snapshot = deltas.decode(last.checkpoint_id, last.base_id, [row.body for row in line])
        if wanted is None:
            self._latest[stream] = snapshot
        checkpoint, metadata = self.serde.loads_typed(snapshot.frame)
        checkpoint["id"] = last.checkpoint_id  # A fork's copy has the original's in its frame.
        checkpoint["channel_values"] = {
            name: self.serde.loads_typed(value) for name, value in snapshot.channels.items()
        }
        return CheckpointTuple(
            _config(stream, last.checkpoint_id),
            checkpoint,
            metadata,
            _config(stream, last.parent_id) if last.parent_id else None,
            self._pending(writes),
        )

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """Each channel's last stored value, and the writes since. It reads each ancestor once."""
        stream, unseeded = stream_of(config), set(channels)
        history = {name: DeltaChannelHistory(writes=[]) for name in channels}
        line = self._database.read(checkpoints.lineage, stream, get_checkpoint_id(config))
        parent_id = line.pop().parent_id if line else None
        while unseeded and parent_id:
            line = line or self._database.read(checkpoints.lineage, stream, parent_id)
            walked: list[tuple[str, set[str]]] = []
            while unseeded and line:
                row = line[-1]
                walked.append((row.checkpoint_id, set(unseeded)))
                if seeded := unseeded & deltas.channels_in(row.body):
                    stored = deltas.decode(row.checkpoint_id, row.base_id, [r.body for r in line])
                    for name in seeded:
                        history[name]["seed"] = self.serde.loads_typed(stored.channels[name])
                    unseeded -= seeded
                parent_id = line.pop().parent_id
            writes = self._database.read(checkpoints.writes_of, stream, [at for at, _ in walked])
            for checkpoint_id, wanted in walked:
                for write in reversed(self._pending(writes.get(checkpoint_id, []))):
                    if write[1] in wanted:
                        history[write[1]]["writes"].append(write)
        for each in history.values():
            each["writes"].reverse()
        return history

    async def aget_delta_channel_history(self, **options: Any) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, **options)

    def _pending(self, rows: Sequence[WritesRow]) -> list[PendingWrite]:
        return [
            (row.task_id, channel, self.serde.loads_typed((kind, data)))
            for row in rows
            for channel, kind, data in ormsgpack.unpackb(row.body)
        ]

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        if config is None:
            raise ValueError("Checkpoints are listed by thread: pass a config with a thread_id.")
        where = config["configurable"]
        found = self._database.read(
            checkpoints.newest_first, where["thread_id"], where.get("checkpoint_ns")
        )
        if before is not None:
            ids = [checkpoint_id for _, checkpoint_id in found]
            found = found[ids.index(str(get_checkpoint_id(before))) + 1 :]
        only = get_checkpoint_id(config)
        stored = (
            LedgerSaver.get_tuple(self, _config(stream, checkpoint_id))
            for stream, checkpoint_id in found
            if only in (None, checkpoint_id)
        )
        wanted = (filter or {}).items()
        return islice(
            (each for each in stored if each and all(each.metadata.get(k) == v for k, v in wanted)),
            limit,
        )

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        found = await asyncio.to_thread(self.list, config, **options)
        while each := await asyncio.to_thread(next, found, None):
            yield each

    # Writing

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        row = self._checkpoint_row(config, checkpoint, metadata, new_versions)
        self._writer.submit(checkpoints.put, self._lease, stream_of(config), row).result()
        return _config(stream_of(config), checkpoint["id"])

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        row = self._checkpoint_row(config, checkpoint, metadata, new_versions)
        await self._writer.write(checkpoints.put, self._lease, stream_of(config), row)
        return _config(stream_of(config), checkpoint["id"])

    def _checkpoint_row(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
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
            else self.serde.dumps_typed(value)
            for name, value in values.items()
        }
        framed = self.serde.dumps_typed([frame, metadata])
        snapshot, body = deltas.encode(checkpoint["id"], framed, channels, parent)
        self._latest[stream] = snapshot
        return CheckpointRow(
            checkpoint["id"], parent_id, snapshot.base_id, self._lease.operation_id, body
        )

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

    def _writes_row(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str
    ) -> WritesRow | None:
        if not writes:
            return None
        body = ormsgpack.packb([(name, *self.serde.dumps_typed(value)) for name, value in writes])
        return WritesRow(config["configurable"]["checkpoint_id"], task_id, task_path, body)

    def delete_thread(self, thread_id: str) -> None:
        self._latest.clear()
        self._writer.submit(checkpoints.delete_thread, self._lease, thread_id).result()

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)


def stream_of(config: RunnableConfig) -> Stream:
    where = config["configurable"]
    return Stream(str(where["thread_id"]), where.get("checkpoint_ns", ""))


def _config(stream: Stream, checkpoint_id: str) -> RunnableConfig:
    where = {"thread_id": stream.thread_id, "checkpoint_ns": stream.namespace}
    return {"configurable": where | {"checkpoint_id": checkpoint_id}}


def _lineage_and_writes(
    tx: Transaction, stream: Stream, checkpoint_id: str | None
) -> tuple[list[CheckpointRow], list[WritesRow]]:
    if not (line := checkpoints.lineage(tx, stream, checkpoint_id)):
        return [], []
    last = line[-1].checkpoint_id
    return line, checkpoints.writes_of(tx, stream, [last]).get(last, [])
