"""Assistants and their versions. Each graph has one of its own, which needs no row to be used."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any

from sqlalchemy import bindparam, func, select

from holdover.errors import Forbidden, InvalidInput, NotFound, shortened, suggest
from holdover.input_checks import check_name
from holdover.ledger.agent_server.records import Assistant
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.agent_server.searching import Page, Search
from holdover.ledger.metadata.containment import contains
from holdover.ledger.metadata.terms import EVERYBODY, OF_ASSISTANTS
from holdover.ledger.retention.api_threads import delete_crons
from holdover.ledger.sql import bulk, listings
from holdover.ledger.sql.agent_server_tables import assistant_versions, assistants, crons
from holdover.ledger.sql.project import Project
from holdover.ledger.sql.transaction import Transaction

# The Agent Server derives the IDs from this, and clients have stored them.
_NAMESPACE = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
# Each version has its own values for these columns.
_SETTINGS = ("graph_id", "name", "description", "config", "context", "metadata")

_ALL = select(*assistants.c[tuple(Assistant.__dataclass_fields__)])
_BY_ID = _ALL.where(assistants.c.assistant_id == bindparam("assistant_id"))


@dataclass(frozen=True)
class Wanted:
    scope: Scope
    metadata: Mapping[str, Any] = field(default_factory=dict)
    graph_id: str | None = None
    # A part of the name, in any case.
    name: str | None = None


@cache
def id_of(graph: str) -> str:
    """Return the ID of the graph's own assistant."""
    return str(uuid.uuid5(_NAMESPACE, graph))


def is_own(assistant: Assistant) -> bool:
    return assistant.user is None and assistant.assistant_id == id_of(assistant.graph_id)


def get(tx: Transaction, id_or_graph: str, scope: Scope) -> Assistant:
    """Find an assistant for a run. Anybody may use a graph's own assistant."""
    check_name("assistant's ID", id_or_graph)
    graphs = tx.extension(Project).graphs
    assistant_id = id_of(id_or_graph) if id_or_graph in graphs else id_or_graph
    row = tx.execute(_BY_ID, {"assistant_id": assistant_id}).first()
    found = Assistant(*row) if row else None
    if found and is_own(found) and found.graph_id in graphs:
        return found
    # Somebody may have taken this ID before the project had the graph.
    if graph := next((each for each in graphs if id_of(each) == assistant_id), None):
        return _own(tx, graph)
    if found and found.graph_id in graphs and scope.admits(found.user, found.metadata):
        return found
    raise _not_found(tx, id_or_graph)


def read(tx: Transaction, id_or_graph: str, scope: Scope) -> Assistant:
    """Find an assistant to show.

    As on the Agent Server, a filter of the project's `Auth` can hide a graph's own assistant too.
    """
    found = get(tx, id_or_graph, scope)
    if not Scope(filters=scope.filters).admits(None, found.metadata):
        raise _not_found(tx, id_or_graph)
    return found


def create(
    tx: Transaction, assistant_id: str, user: str | None, settings: Mapping[str, Any]
) -> Assistant | None:
    """Create an assistant, or return None if the ID exists."""
    times: dict[str, Any] = {"created_at": tx.now, "updated_at": tx.now}
    made = Assistant(assistant_id, **settings, version=1, user=user, **times)
    insert = bulk.insert_into(tx, assistants).values(vars(made)).on_conflict_do_nothing()
    if not tx.execute(insert.returning(assistants.c.assistant_id)).first():
        return None
    OF_ASSISTANTS.add(tx, assistant_id, _found_by(made), made.metadata)
    _add_version(tx, made)
    return made


def lock(tx: Transaction, id_or_graph: str, scope: Scope) -> Assistant:
    """Lock an assistant that the caller may change. Every change begins with this."""
    assistant_id = read(tx, id_or_graph, scope).assistant_id
    if not tx.execute(_BY_ID.with_for_update(), {"assistant_id": assistant_id}).first():
        raise _not_found(tx, id_or_graph)
    found = read(tx, assistant_id, scope)
    if not scope.admits(found.user, found.metadata):
        raise Forbidden("A user's key cannot change a graph's own assistant. Create another.")
    return found


def update(tx: Transaction, locked: Assistant, changes: Mapping[str, Any]) -> Assistant:
    """Adds a version, and makes it the current one."""
    if is_own(locked) and changes.get("graph_id", locked.graph_id) != locked.graph_id:
        raise InvalidInput("A graph's own assistant keeps its `graph_id`. Create another.")
    its = assistant_versions.c.assistant_id == locked.assistant_id
    last = tx.execute(select(func.max(assistant_versions.c.version)).where(its)).scalar_one()
    changed = _change(tx, locked, {**changes, "version": last + 1})
    _add_version(tx, changed)
    return changed


def set_latest(tx: Transaction, locked: Assistant, version: int) -> Assistant:
    wanted = select(*assistant_versions.c["version", *_SETTINGS]).filter_by(
        assistant_id=locked.assistant_id, version=version
    )
    if (row := tx.execute(wanted).first()) is None:
        raise NotFound(f"The assistant has no version {version}.")
    if row.graph_id not in tx.extension(Project).graphs:
        raise NotFound(
            f"That version is for the graph {row.graph_id!r}, which the project no longer has."
        )
    return _change(tx, locked, row._asdict())


def delete(tx: Transaction, locked: Assistant) -> None:
    """Delete an assistant with its crons. A graph's own assistant comes back with its defaults."""
    delete_crons(tx, crons.c.assistant_id == locked.assistant_id)
    OF_ASSISTANTS.remove(tx, locked.assistant_id, _found_by(locked), locked.metadata)
    for table in (assistant_versions, assistants):
        tx.execute(table.delete().filter_by(assistant_id=locked.assistant_id))


def versions(
    tx: Transaction, assistant: Assistant, metadata: Mapping[str, Any], offset: int, limit: int
) -> list[dict[str, Any]]:
    """Return a page of the versions whose metadata matches, newest first."""
    its = select(assistant_versions).filter_by(assistant_id=assistant.assistant_id)
    with tx.execute(its.order_by(assistant_versions.c.version.desc())) as rows:
        fitting = (row._asdict() for row in rows if contains(row.metadata, metadata))
        return list(islice(fitting, offset, offset + limit))


def search(tx: Transaction, wanted: Wanted, page: Page) -> list[Assistant]:
    rows = _search(tx, wanted).page(_ALL, assistants.c[page.sort_by], page)
    return [Assistant(*row) for row in rows]


def count(tx: Transaction, wanted: Wanted) -> int:
    return _search(tx, wanted).count()


def unstored(tx: Transaction) -> list[str]:
    """The graphs whose own assistants `store_own` has yet to write."""
    graphs = tx.extension(Project).graphs
    theirs = _ALL.where(bulk.among(tx, assistants.c.assistant_id, list(map(id_of, graphs))))
    stored = {
        found.graph_id
        for found in (Assistant(*row) for row in tx.execute(theirs))
        if is_own(found) and (found.version > 1 or found.description == graphs.get(found.graph_id))
    }
    return [graph for graph in graphs if graph not in stored]


def store_own(tx: Transaction) -> None:
    """Give the graphs' own assistants rows, so that they can be searched for and changed."""
    for graph in unstored(tx):
        own = _own(tx, graph)
        row = tx.execute(_BY_ID.with_for_update(), {"assistant_id": own.assistant_id}).first()
        if row and is_own(Assistant(*row)):
            for table in (assistants, assistant_versions):
                first = table.update().filter_by(assistant_id=own.assistant_id, version=1)
                tx.execute(first.values(description=own.description))
            continue
        if row:
            delete(tx, Assistant(*row))
        create(tx, own.assistant_id, None, _settings_of(own))


def _search(tx: Transaction, wanted: Wanted) -> Search:
    graphs = [wanted.graph_id] if wanted.graph_id else list(tx.extension(Project).graphs)
    where = [bulk.among(tx, assistants.c.graph_id, graphs)]
    if wanted.name:
        where.append(assistants.c.name.ilike(listings.containing(wanted.name), escape="/"))
    return Search(tx, OF_ASSISTANTS, wanted.scope, wanted.metadata, where)


def _change(tx: Transaction, locked: Assistant, changes: Mapping[str, Any]) -> Assistant:
    changed = replace(locked, **changes, updated_at=tx.now)
    OF_ASSISTANTS.change(tx, locked.assistant_id, locked.metadata, changed.metadata)
    tx.update(assistants, **vars(changed))
    return changed


def _add_version(tx: Transaction, assistant: Assistant) -> None:
    which: dict[str, Any] = {"assistant_id": assistant.assistant_id, "version": assistant.version}
    tx.insert(assistant_versions, **which, **_settings_of(assistant), created_at=tx.now)


def _settings_of(assistant: Assistant) -> dict[str, Any]:
    return {name: getattr(assistant, name) for name in _SETTINGS}


def _found_by(assistant: Assistant) -> str | None:
    return EVERYBODY if is_own(assistant) else assistant.user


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


def _not_found(tx: Transaction, name: str) -> NotFound:
    graphs = tx.extension(Project).graphs
    hint = "" if name in graphs else f" {suggest(name, graphs)}"
    return NotFound(f"There is no assistant or graph {shortened(name)!r}.{hint}")
