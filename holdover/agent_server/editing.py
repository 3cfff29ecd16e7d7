"""Works out an edit of a thread's state with its graph, and stores it if all of it works."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from langgraph.constants import END
from langgraph.types import Command, Send, StateUpdate

from holdover.agent_server import states
from holdover.agent_server.access import Access
from holdover.agent_server.checkpoints import Draft
from holdover.agent_server.server import Server
from holdover.agent_server.visibility import agent_of
from holdover.agent_server.wire import Body
from holdover.errors import Conflict, HoldoverError, InvalidInput, NotFound, shortened, suggest
from holdover.input_checks import check_value
from holdover.ledger.agent_server import editing
from holdover.ledger.agent_server.editing import Edit
from holdover.ledger.agent_server.histories import History
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.state.checkpoints import NO_TASK
from holdover.tasks.agents.building import Graph
from holdover.tasks.internals.langgraph import writes_of_command

_TRIES = 3


class SendBody(Body):
    node: str
    input: Any = None


class CommandBody(Body):
    update: dict[str, Any] | list[tuple[str, Any]] | None = None
    goto: str | SendBody | list[str | SendBody] | None = None
    resume: Any = None

    @property
    def targets(self) -> list[str | SendBody]:
        """The nodes to go to, without END, which starts nothing."""
        given = self.goto if isinstance(self.goto, list) else [self.goto]
        return [each for each in given if each is not None and each != END]

    def for_graph(self, graph: Graph) -> Command[Any]:
        for name in (each if isinstance(each, str) else each.node for each in self.targets):
            if name not in graph.nodes:
                nearest = suggest(name, graph.nodes)
                raise InvalidInput(f"The graph has no node {shortened(name)!r}. {nearest}")
        goto = [t if isinstance(t, str) else Send(t.node, t.input) for t in self.targets]
        pairs = self.update.items() if isinstance(self.update, dict) else self.update or ()
        known = graph.stream_channels_list
        return Command(update=[pair for pair in pairs if pair[0] in known], goto=goto)


async def apply_supersteps(
    server: Server, access: Access, thread: Thread, supersteps: Sequence[Mapping[str, Any]]
) -> None:
    """Apply a new thread's supersteps.

    Each has `updates`, and each update has `as_node`, and `values` or a `command`.
    """
    if supersteps:
        await edit(server, access, thread, [each["updates"] for each in supersteps], None)


async def edit(
    server: Server,
    access: Access,
    thread: Thread,
    supersteps: Sequence[Sequence[Mapping[str, Any]]],
    checkpoint_id: str | None,
    namespace: str = "",
) -> str:
    """Edit a thread's state, and return the ID of the new checkpoint."""
    check_value("update", supersteps)
    async with states.graph_of(server, thread) as graph:
        if graph is None:
            raise Conflict(
                "The thread has no graph to update its state with. Create it with a `graph_id`, "
                "or start a run on it first."
            )
        graph = states.graph_at(graph, namespace, access)
        store = editing.store_in_subgraph if namespace else partial(editing.store, by=access.by)
        for _ in range(_TRIES):
            drafted = await _draft(server, thread, graph, supersteps, checkpoint_id, namespace)
            if await server.write(store, thread, drafted, access.user):
                return drafted.checkpoints[-1].checkpoint_id
    raise Conflict("The thread's state keeps changing. Try again.")


async def command_writes(
    server: Server, thread: Thread, agent: str, command: CommandBody, checkpoint_id: str | None
) -> list[Any]:
    """A command's `update` and `goto` as they are stored, once the graph has tried them."""
    if not (command.update or command.targets):
        return []
    async with server.graphs.open(agent, user=thread.user) as graph:
        draft = Draft(server.database)
        config = states.config_for(thread, draft, checkpoint_id=checkpoint_id)
        if (start := await draft.aget_tuple(config)) is None:
            raise Conflict(
                "The thread has no state to apply the command to. Give the run an input."
            )
        with _as_refusal(server):
            writes = writes_of_command(graph.channels, command.for_graph(graph))
            await draft.aput_writes(start.config, writes, NO_TASK)
            at_start = states.config_for(thread, draft, checkpoint_id=start.checkpoint["id"])
            await graph.aget_state(at_start)
        return [(name, *draft.serde.dumps_typed(value)) for name, value in writes]


async def _draft(
    server: Server,
    thread: Thread,
    graph: Graph,
    supersteps: Sequence[Sequence[Mapping[str, Any]]],
    checkpoint_id: str | None,
    namespace: str,
) -> Edit:
    history = await server.read(History, thread.thread)
    if checkpoint_id is not None and not history.has(checkpoint_id):
        raise NotFound(f"The thread has no checkpoint {shortened(checkpoint_id)!r}.")
    draft = Draft(server.database, history.namespaces)
    namespace = draft.stream_of(states.config_for(thread, draft, checkpoint_ns=namespace)).namespace
    at = partial(states.config_for, thread, draft, checkpoint_ns=namespace)
    head_id = history.heads.get(namespace)
    start_id = head_id if checkpoint_id is None else history.stored_as(checkpoint_id)
    if namespace and start_id != head_id:
        raise InvalidInput("Only the latest checkpoint of a subgraph can be updated.")
    with _as_refusal(server):
        updates = [[_update(graph, each) for each in step] for step in supersteps]
        # The head is read without its ID, so that the saver stores the edit as a change from it.
        start = at(checkpoint_id=None if start_id == head_id else start_id)
        planned = (await graph.aget_state(start)).next if namespace else None
        written = (await graph.abulk_update_state(start, updates))["configurable"]
        left = (await graph.aget_state(at(checkpoint_id=written["checkpoint_id"]))).next
    about = str(agent_of(thread)), supersteps[0][0].get("values"), namespace
    steers = planned is not None and not set(left) <= set(planned)
    return Edit(*about, head_id, start_id, draft.checkpoints, draft.writes, bool(left), steers)


def _update(graph: Graph, given: Mapping[str, Any]) -> StateUpdate:
    values = given.get("values")
    if command := given.get("command"):
        values = CommandBody.model_validate(command).for_graph(graph)
    return StateUpdate(values, given.get("as_node"))


@contextlib.contextmanager
def _as_refusal(server: Server) -> Iterator[None]:
    """Turn any error of the graph's reducers and routers into a refusal of the request."""
    try:
        yield
    except HoldoverError:
        raise
    except Exception as error:
        cause = server.config.environment.for_record(f"{type(error).__name__}: {error}")
        raise InvalidInput(f"The graph refused the update, so nothing changed. {cause}") from error
