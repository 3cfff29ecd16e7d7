"""The savers that a graph gets in the server: one to read a thread, and one to draft an edit."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig

from holdover.ledger.connection.database import Database
from holdover.ledger.state.checkpoints import CheckpointRow, Stream, WritesRow
from holdover.tasks.checkpoints.reader import LedgerReader, Rebuilt, config_at, rebuild, stream_of
from holdover.tasks.checkpoints.saver import CheckpointEncoder, Writes
from holdover.tasks.graphs.steering import FORMAT_KEY, OWNER_KEY
from holdover.tasks.replay.paths import parts, without_labels


def shown_namespace(namespace: str) -> str:
    """Return a namespace without the labels that Holdover gives to the runs of subgraphs."""
    return "|".join(without_labels(parts(namespace)))


class ThreadReader(LedgerReader):
    """A reader that reads each row once, as the checkpoints of a history share their ancestors."""

    def __init__(self, database: Database, namespaces: Collection[str] = ()) -> None:
        """Where several of the `namespaces` are shown under one name, the last one counts."""
        super().__init__(database)
        self._stored_as = {shown_namespace(each): each for each in namespaces}
        self._rows = defaultdict[Stream, dict[str, CheckpointRow]](dict)

    def stream_of(self, config: RunnableConfig) -> Stream:
        named = stream_of(config)
        if named.namespace.rpartition("|")[2].isdigit():
            return named
        stored = self._stored_as.get(shown_namespace(named.namespace), named.namespace)
        return Stream(named.thread_id, stored)

    def _lineage(self, stream: Stream, checkpoint_id: str | None) -> list[CheckpointRow]:
        known, line = self._rows[stream], list[CheckpointRow]()
        while row := known.get(checkpoint_id or ""):
            line.append(row)
            if row.checkpoint_id == line[0].base_id:
                return line[::-1]
            checkpoint_id = row.parent_id
        earlier = super()._lineage(stream, checkpoint_id)
        known |= {row.checkpoint_id: row for row in earlier}
        return earlier + line[::-1]

    def _rebuilt(self, stream: Stream, checkpoint_id: str | None) -> Rebuilt | None:
        if checkpoint_id in self._rows[stream]:
            writes = self._writes_of(stream, [checkpoint_id]).get(checkpoint_id, [])
            return rebuild(self._lineage(stream, checkpoint_id), writes)
        if found := super()._rebuilt(stream, checkpoint_id):
            self._rows[stream] |= {row.checkpoint_id: row for row in found.line}
        return found


class Draft(ThreadReader, CheckpointEncoder):
    """A saver that keeps writes in memory, and reads them back as if they had been stored."""

    def __init__(self, database: Database, namespaces: Collection[str] = ()) -> None:
        super().__init__(database, namespaces)
        self.checkpoints: list[CheckpointRow] = []
        self.writes: list[WritesRow] = []

    async def aput(
        self, config: RunnableConfig, checkpoint: Any, metadata: Any, new_versions: Any
    ) -> RunnableConfig:
        stream = stream_of(config)
        own: dict[str, Any] = {FORMAT_KEY: 2}
        if stream.namespace and (parent := await self.aget_tuple(config)):
            # Without its owner, the subgraph would start from the beginning.
            own[OWNER_KEY] = parent.metadata.get(OWNER_KEY)
        row = self._encoded(config, checkpoint, metadata | own, new_versions, "")
        self.checkpoints.append(row)
        self._rows[stream][row.checkpoint_id] = row
        return config_at(stream, row.checkpoint_id)

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        if row := self._writes_row(config, writes, task_id, task_path):
            self.writes.append(row)

    def _with_drafts(self, stored: Sequence[WritesRow], checkpoint_id: str) -> list[WritesRow]:
        return [*stored, *(row for row in self.writes if row.checkpoint_id == checkpoint_id)]

    def _writes_of(
        self, stream: Stream, checkpoint_ids: Sequence[str]
    ) -> Mapping[str, list[WritesRow]]:
        stored = super()._writes_of(stream, checkpoint_ids)
        return {name: self._with_drafts(stored.get(name, []), name) for name in checkpoint_ids}
