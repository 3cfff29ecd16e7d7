"""The half of a LangGraph checkpoint saver that reads the ledger."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    CheckpointTuple,
    DeltaChannelHistory,
    PendingWrite,
    get_checkpoint_id,
)

from holdover.ledger.connection.database import Database
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state import checkpoints, deltas
from holdover.ledger.state.checkpoints import SEVERAL, CheckpointRow, Stream, WritesRow
from holdover.tasks.checkpoints.serializer import SERIALIZER


class Rebuilt(NamedTuple):
    snapshot: deltas.Snapshot
    # The rows that were read to rebuild the checkpoint. The last one is its own.
    line: Sequence[CheckpointRow]
    writes: list[WritesRow]


class LedgerReader(BaseCheckpointSaver[int]):
    def __init__(self, database: Database) -> None:
        super().__init__(serde=SERIALIZER)
        self._database = database
        self._latest: dict[Stream, deltas.Snapshot] = {}

    def stream_of(self, config: RunnableConfig) -> Stream:
        return stream_of(config)

    def _rebuilt(self, stream: Stream, checkpoint_id: str | None) -> Rebuilt | None:
        """Subclasses override this to use what they have read before."""
        return rebuild(*self._database.read(lineage_and_writes, stream, checkpoint_id))

    def _lineage(self, stream: Stream, checkpoint_id: str | None) -> list[CheckpointRow]:
        return self._database.read(checkpoints.lineage, stream, checkpoint_id)

    def _writes_of(
        self, stream: Stream, checkpoint_ids: Sequence[str]
    ) -> Mapping[str, list[WritesRow]]:
        return self._database.read(checkpoints.writes_of, stream, checkpoint_ids)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        stream, wanted = self.stream_of(config), get_checkpoint_id(config)
        if (found := self._rebuilt(stream, wanted)) is None:
            return None
        snapshot, line, writes = found
        parent_id = line[-1].parent_id
        if wanted is None:
            self._latest[stream] = snapshot
        checkpoint, metadata = self.serde.loads_typed(snapshot.frame)
        # The frame of a fork's copy still has the original's ID.
        checkpoint["id"] = snapshot.checkpoint_id
        checkpoint["channel_values"] = {
            name: self.serde.loads_typed(value) for name, value in snapshot.channels.items()
        }
        return CheckpointTuple(
            config_at(stream, snapshot.checkpoint_id),
            checkpoint,
            metadata,
            config_at(stream, parent_id) if parent_id else None,
            self._pending(writes),
        )

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """Return each channel's last stored value and later writes, reading each ancestor once."""
        stream, unseeded = self.stream_of(config), set(channels)
        history = {name: DeltaChannelHistory(writes=[]) for name in channels}
        line = self._lineage(stream, get_checkpoint_id(config))
        parent_id = line.pop().parent_id if line else None
        while unseeded and parent_id:
            line = line or self._lineage(stream, parent_id)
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
            writes = self._writes_of(stream, [at for at, _ in walked])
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
        pending: list[PendingWrite] = []
        for row in rows:
            for channel, kind, data in ormsgpack.unpackb(row.body):
                value = self.serde.loads_typed((kind, data))
                values = value if kind == SEVERAL else [value]
                pending += [(row.task_id, channel, each) for each in values]
        return pending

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
            LedgerReader.get_tuple(self, config_at(stream, checkpoint_id))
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


def stream_of(config: RunnableConfig) -> Stream:
    where = config["configurable"]
    return Stream(str(where["thread_id"]), where.get("checkpoint_ns", ""))


def config_at(stream: Stream, checkpoint_id: str) -> RunnableConfig:
    where = {"thread_id": stream.thread_id, "checkpoint_ns": stream.namespace}
    return {"configurable": where | {"checkpoint_id": checkpoint_id}}


def rebuild(
    line: Sequence[CheckpointRow], writes: list[WritesRow], known: deltas.Snapshot | None = None
) -> Rebuilt | None:
    if not line:
        return None
    last = line[-1]
    onto = known if known and known.checkpoint_id == line[0].checkpoint_id else None
    bodies = [row.body for row in (line[1:] if onto else line)]
    snapshot = deltas.decode(last.checkpoint_id, last.base_id, bodies, onto)
    return Rebuilt(snapshot, line, writes)


def lineage_and_writes(
    tx: Transaction, stream: Stream, checkpoint_id: str | None, known: deltas.Snapshot | None = None
) -> tuple[list[CheckpointRow], list[WritesRow]]:
    if not (line := checkpoints.lineage(tx, stream, checkpoint_id, known)):
        return [], []
    last = line[-1].checkpoint_id
    return line, checkpoints.writes_of(tx, stream, [last]).get(last, [])
