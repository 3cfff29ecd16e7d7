"""Reads what is new for many readers at once, in two statements.

Events are redacted here, for every reader. Batches were redacted before they were stored.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Executable, Integer, Text, column, select, text

from holdover.ledger.sql import tables
from holdover.ledger.sql.tables import events, inputs, operations, stream_batches
from holdover.ledger.sql.transaction import Transaction, no_such_operation
from holdover.ledger.state import leaked_secrets, redaction
from holdover.records import Event, Status
from holdover.stream_parts import Cursor

BATCHES_PER_PAGE = 32


class Head(NamedTuple):
    """Where an operation stands."""

    status: Status
    event_count: int
    streams: bool


class Place(NamedTuple):
    """Where a reader stands."""

    operation_id: str
    cursor: Cursor
    wants_batches: bool = False
    # Whether batches may follow the cursor with no event before them.
    is_running: bool = False


class Batch(NamedTuple):
    attempt: int
    last_part: int
    after_event: int
    parts: list[dict[str, Any]]


# In the order in which they were written.
Page = list[Event | Batch]


def head(tx: Transaction, operation_id: str, user: str | None) -> Head:
    wanted = select(*operations.c["status", "event_count", "user"], inputs.c.stream)
    its = wanted.outerjoin(inputs).where(operations.c.operation_id == operation_id)
    row = tx.execute(its).first()
    if row is None or user not in (None, row.user):
        raise no_such_operation(operation_id)
    return Head(Status(row.status), row.event_count, bool(row.stream))


def pages(tx: Transaction, places: Sequence[Place]) -> dict[int, Page]:
    """Return a page for each place that has news, by its index. `tx` must read one snapshot."""
    dialect = tx.connection.dialect.name
    told, batches = defaultdict[int, list[Event]](list), defaultdict[int, list[Batch]](list)
    given = [(at, place.operation_id, place.cursor.event) for at, place in enumerate(places)]
    rows = tx.execute(_events_after(dialect), {"given": json.dumps(given)}).all()
    hiding = leaked_secrets.environments(tx, rows)
    for at, leaky_thread, *row in rows:
        told[at].append(redaction.of_event(Event(*row), hiding[leaky_thread]))
    streaming = [
        (at, place.operation_id, place.cursor.attempt, place.cursor.part)
        for at, place in enumerate(places)
        if place.wants_batches and (place.is_running or at in told)
    ]
    if streaming:
        for at, *row in tx.execute(_batches_after(dialect), {"given": json.dumps(streaming)}):
            batches[at].append(Batch(*row))
    return {at: _merged(told[at], batches[at]) for at in {*told, *batches}}


def _merged(told: list[Event], batches: list[Batch]) -> Page:
    page: Page = [*told, *batches]
    page.sort(key=_position)
    while len(batches) == BATCHES_PER_PAGE and isinstance(page[-1], Event):
        page.pop()  # Batches that have not been read may come before it.
    return page


def _position(item: Event | Batch) -> tuple[int, int]:
    return (item.number, 0) if isinstance(item, Event) else (item.after_event, item.last_part)


@cache
def _events_after(dialect: str) -> Executable:
    names = ", ".join(f"found.{each.name}" for each in events.c)
    after = "found.operation_id = given.id AND found.number > given.a"
    leaky_thread = f"""(
        SELECT thread_id FROM {tables.leaked_secrets.name} WHERE thread_id = (
            SELECT thread_id FROM {operations.name} WHERE operation_id = given.id
        ) LIMIT 1
    ) AS leaky_thread"""
    statement = f"""
        SELECT given.reader, {leaky_thread}, {names} FROM {_given(dialect)}
        CROSS JOIN {events.name} AS found WHERE {after}
    """  # CROSS JOIN has SQLite go through the readers, and not through the events.
    return text(statement).columns(
        column("reader", Integer), column("leaky_thread", Text), *events.c
    )


@cache
def _batches_after(dialect: str) -> Executable:
    table, names = stream_batches.name, ", ".join(f"found.{name}" for name in Batch._fields)
    first_few = f"""
        FROM {table} WHERE operation_id = given.id AND (attempt, last_part) > (given.a, given.b)
        ORDER BY attempt, last_part LIMIT {BATCHES_PER_PAGE}
    """
    found = f"LATERAL (SELECT * {first_few}) AS found"
    if dialect == "sqlite":
        found = f"{table} AS found WHERE found.rowid IN (SELECT rowid {first_few})"
    statement = f"SELECT given.reader, {names} FROM {_given(dialect)} CROSS JOIN {found}"
    return text(statement).columns(column("reader", Integer), *stream_batches.c[Batch._fields])


def _given(dialect: str) -> str:
    """A table of the parameter's rows: a reader's index, an operation's ID and two numbers."""
    if dialect == "sqlite":
        names = enumerate(["reader", "id", "a", "b"])
        cells = ", ".join(f"json_extract(value, '$[{at}]') AS {name}" for at, name in names)
        return f"(SELECT {cells} FROM json_each(:given)) AS given"
    return """(
        SELECT CAST(value ->> 0 AS int) AS reader, value ->> 1 AS id,
            CAST(value ->> 2 AS int) AS a, CAST(value ->> 3 AS int) AS b
        FROM jsonb_array_elements(CAST(:given AS jsonb))
    ) AS given"""
