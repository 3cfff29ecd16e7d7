"""Reads a thread's state through its graph."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from functools import cached_property
from itertools import dropwhile, islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import PregelTask, StateSnapshot

from holdover.agent_server import interrupts
from holdover.agent_server.access import Access
from holdover.agent_server.checkpoints import ThreadReader, shown_namespace
from holdover.agent_server.interrupts import Interrupt
from holdover.agent_server.server import Server
from holdover.agent_server.visibility import View, agent_of
from holdover.errors import Forbidden, NotFound, shortened
from holdover.ledger.agent_server import histories, resuming
from holdover.ledger.agent_server.histories import History
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state import checkpoints
from holdover.tasks.agents.building import Graph
from holdover.tasks.endings.results import plain
from holdover.tasks.internals.langgraph import CONFIG_KEY_CHECKPOINTER
from holdover.tasks.replay.paths import parts, task_id_of

Json = dict[str, Any]


@contextlib.asynccontextmanager
async def graph_of(server: Server, thread: Thread) -> AsyncIterator[Graph | None]:
    """Give the thread's graph, or None if nothing has run on it or its agent has been removed."""
    agent = agent_of(thread)
    if agent is None or agent not in server.config.agents:
        yield None
        return
    context: Json = {}
    if not server.graphs.is_shared(agent):
        context, _ = await server.read(histories.last_job, thread.thread)
    async with server.graphs.open(agent, context, thread.user) as graph:
        yield graph


@contextlib.asynccontextmanager
async def states_of(server: Server, access: Access, thread: Thread) -> AsyncIterator["States"]:
    async with graph_of(server, thread) as graph:
        yield States(server, access, thread, graph)


async def summary(server: Server, access: Access, thread: Thread) -> tuple[Any, dict[str, Any]]:
    """Return a thread's values, and its interrupts by the IDs of their tasks."""
    async with states_of(server, access, thread) as states:
        return await asyncio.to_thread(states.summary)


def graph_at(graph: Graph, namespace: str, access: Access) -> Graph:
    if not namespace:
        return graph
    if access.is_confined:
        raise Forbidden("A user's key cannot read or update the state of a subgraph.")
    nodes = "|".join(part.partition(":")[0] for part in parts(shown_namespace(namespace)))
    for _, subgraph in graph.get_subgraphs(namespace=nodes, recurse=True):
        if isinstance(subgraph, Pregel):
            return subgraph
    raise NotFound(f"The graph has no subgraph {shortened(nodes)!r}.")


def config_for(thread: Thread, saver: ThreadReader, **where: str | None) -> RunnableConfig:
    given = {name: value for name, value in where.items() if value is not None}
    own = {"thread_id": thread.thread, "checkpoint_ns": "", CONFIG_KEY_CHECKPOINTER: saver}
    return {"configurable": own | given}


class States:
    """Reads a thread's states as one caller may see them. Its methods block."""

    def __init__(self, server: Server, access: Access, thread: Thread, graph: Graph | None) -> None:
        self._database, self._config = server.database, server.config
        self._access, self._thread, self._graph = access, thread, graph

    def summary(self) -> tuple[Any, dict[str, Any]]:
        by_task: dict[str, Any] = {}
        for each in self._asked:
            task_id = task_id_of(next(iter(parts(each.task)), ""))
            by_task.setdefault(task_id, []).append(self._view.redact(each.as_json()))
        return self.values(None) or None, by_task

    def values(self, checkpoint_id: str | None) -> Any:
        if self._graph is None:
            return {}
        saver = ThreadReader(self._database)
        config = config_for(self._thread, saver, checkpoint_id=checkpoint_id)
        return self._view.values(plain(self._graph.get_state(config).values))

    def output(self, checkpoint_id: str | None) -> Any:
        """The values that are in the graph's output schema."""
        values, keys = (
            self.values(checkpoint_id),
            self._graph.output_channels if self._graph else None,
        )
        if keys is None or isinstance(keys, str) or not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if key in keys}

    def interrupts(self) -> list[Json]:
        return [self._view.redact(each.as_json()) for each in self._asked]

    def state(self, namespace: str, checkpoint_id: str | None, *, subgraphs: bool) -> Json:
        if checkpoint_id is not None:
            checkpoint_id = self._known(checkpoint_id)
        return self._read(namespace, checkpoint_id, subgraphs=subgraphs)

    def history(
        self, namespace: str, before: str | None, metadata: Mapping[str, Any], limit: int
    ) -> list[Json]:
        if self._graph is None:
            return []
        stored = self._saver.stream_of(
            config_for(self._thread, self._saver, checkpoint_ns=namespace)
        )
        ids: Iterator[str] = iter(self._history.newest_first(stored.namespace))
        if before is not None:
            last = self._known(before)
            ids = islice(dropwhile(last.__ne__, ids), 1, None)
        found = (self._read(namespace, each, subgraphs=False) for each in ids)
        fitting = (s for s in found if all(s["metadata"].get(k) == v for k, v in metadata.items()))
        return list(islice(fitting, limit))

    def _known(self, checkpoint_id: str) -> str:
        if not self._history.has(checkpoint_id):
            raise NotFound(f"The thread has no checkpoint {shortened(checkpoint_id)!r}.")
        return self._history.stored_as(checkpoint_id)

    def _read(self, namespace: str, checkpoint_id: str | None, *, subgraphs: bool) -> Json:
        if checkpoint_id == self._history.heads.get(""):
            checkpoint_id = None  # LangGraph then adds what its finished tasks have written.
        config = config_for(
            self._thread, self._saver, checkpoint_ns=namespace, checkpoint_id=checkpoint_id
        )
        if self._graph is None:
            return self._as_json(StateSnapshot({}, (), config, None, None, None, (), ()))
        graph = graph_at(self._graph, namespace, self._access)
        return self._as_json(graph.get_state(config, subgraphs=subgraphs))

    def _as_json(self, state: StateSnapshot) -> Json:
        checkpoint = self._checkpoint(state.config)
        stored_id = state.config["configurable"].get("checkpoint_id")
        is_head = stored_id is not None and stored_id == self._history.heads.get("")
        tasks = [self._task(task, is_head=is_head) for task in state.tasks]
        asked = [each for task in tasks for each in task["interrupts"]]
        if is_head:  # Some questions, such as for consent, are asked before any task begins.
            loose = [each for each in self.interrupts() if each not in asked]
            for task in tasks[:1]:
                task["interrupts"] += loose
            asked += loose
        metadata = {k: v for k, v in (state.metadata or {}).items() if not k.startswith("holdover")}
        if stored_id:
            metadata["thread_id"] = self._thread.thread_id
            metadata = self._history.metadata_of(stored_id) | plain(metadata)
        parent = self._checkpoint(state.parent_config) if state.parent_config else None
        return {
            "values": self._view.values(plain(state.values)),
            "next": list(state.next),
            "tasks": tasks,
            "interrupts": asked,
            "metadata": metadata,
            "created_at": state.created_at,
            "checkpoint": checkpoint,
            "parent_checkpoint": parent,
            "checkpoint_id": checkpoint["checkpoint_id"],
            "parent_checkpoint_id": parent["checkpoint_id"] if parent else None,
        }

    def _task(self, task: PregelTask, *, is_head: bool) -> Json:
        within = (each for each in self._asked if f"{task.name}:{task.id}" in parts(each.task))
        inner = None if self._access.is_confined else task.state
        has_failed = is_head and self._thread.status == "error" and task.result is None
        return {
            "id": task.id,
            "name": task.name,
            "path": plain(task.path),
            "error": self._error if has_failed else None,
            "interrupts": [self._view.redact(each.as_json()) for each in within],
            "checkpoint": self._checkpoint(inner) if isinstance(inner, dict) else None,
            "state": self._as_json(inner) if isinstance(inner, StateSnapshot) else None,
            "result": self._view.values(plain(task.result)),
        }

    def _checkpoint(self, config: RunnableConfig) -> Json:
        where, original_of = config["configurable"], self._history.tree.original_of
        shown: Json = {
            "thread_id": self._thread.thread_id,
            "checkpoint_ns": shown_namespace(where.get("checkpoint_ns", "")),
            "checkpoint_id": original_of(where.get("checkpoint_id")),
        }
        if around := where.get("checkpoint_map"):
            shown["checkpoint_map"] = {
                shown_namespace(k): original_of(v) for k, v in around.items()
            }
        return shown

    @cached_property
    def _history(self) -> History:
        return self._database.read(History, self._thread.thread)

    @cached_property
    def _saver(self) -> ThreadReader:
        return ThreadReader(self._database, self._history.namespaces)

    @cached_property
    def _error(self) -> str | None:
        return self._database.read(histories.last_job, self._thread.thread)[1]

    @property
    def _view(self) -> View:
        return self._present[0]

    @property
    def _asked(self) -> list[Interrupt]:
        return self._present[1]

    @cached_property
    def _present(self) -> tuple[View, list[Interrupt]]:
        def read(tx: Transaction) -> tuple[View, list[Interrupt]]:
            view = View.of(tx, self._config, self._access, self._thread, self._graph)
            asker = resuming.asker_on(tx, self._thread.thread)
            asked = interrupts.open_on(tx, asker) if asker else []
            # Interrupts from before an update of the state are left out, as they may never come
            # again.
            head = checkpoints.last_of_thread(tx, self._thread.thread) if asked else None
            places = (None, head and head[0])
            return view, [each for each in asked if each.asked[0].question.checkpoint_id in places]

        return self._database.read(read)
