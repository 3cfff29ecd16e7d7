"""Assistants and their versions. Each graph has one of its own, which needs no row to be used."""

import uuid

from sqlalchemy import bindparam, select

from holdover.errors import NotFound, shortened, suggest
from holdover.input_checks import check_name
from holdover.ledger.agent_server.records import Assistant
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql.agent_server_tables import assistants
from holdover.ledger.sql.project import Project
from holdover.ledger.sql.transaction import Transaction

# The Agent Server derives the IDs from this, and clients have stored them.
_NAMESPACE = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")

ALL = select(*assistants.c[tuple(Assistant.__dataclass_fields__)])
_BY_ID = ALL.where(assistants.c.assistant_id == bindparam("assistant_id"))


def id_of(graph: str) -> str:
    """That of the graph's own assistant."""
    return str(uuid.uuid5(_NAMESPACE, graph))


def get(tx: Transaction, id_or_graph: str, scope: Scope) -> Assistant:
    """For a run, in which anybody may use a graph's own assistant."""
    check_name("assistant's ID", id_or_graph)
    graphs = tx.extension(Project).graphs
    assistant_id = id_of(id_or_graph) if id_or_graph in graphs else id_or_graph
    if row := tx.execute(_BY_ID, {"assistant_id": assistant_id}).first():
        found = Assistant(*row)
        if found.graph_id in graphs and (is_own(found) or scope.admits(found.user, found.metadata)):
            return found
    else:
        for graph in graphs:
            if id_of(graph) == assistant_id:
                return _own(tx, graph)
    raise NotFound(
        f"There is no assistant or graph {shortened(id_or_graph)!r}. {suggest(id_or_graph, graphs)}"
    )


def is_own(assistant: Assistant) -> bool:
    return assistant.assistant_id == id_of(assistant.graph_id)


def _own(tx: Transaction, graph: str) -> Assistant:
    return Assistant(
        assistant_id=id_of(graph),
        graph_id=graph,
        name=graph,
        description=tx.extension(Project).graphs[graph],
        config={},
        context={},
        metadata={"created_by": "system"},
        version=1,
        user=None,
        created_at=tx.now,
        updated_at=tx.now,
    )
