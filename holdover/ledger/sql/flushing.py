"""Writes the rows that a transaction has held back, in as few statements as the database allows.

PostgreSQL gets one statement for all the inserts and one for all the updates, with each table's
rows as one JSON parameter, and more only for megabytes of rows.
SQLite is in this process, where a statement costs little.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, Literal

from sqlalchemy import Connection, Executable, LargeBinary, Table, bindparam
from sqlalchemy.dialects import sqlite

from holdover.ledger.sql import agent_server_tables  # noqa: F401  # They join `metadata`.
from holdover.ledger.sql.tables import Json, Moment, json_text, metadata

Row = dict[str, Any]
OnConflict = Literal["fail", "ignore", "replace"]
# Rows of one table that have the same columns, and are written in the same way.
Shape = tuple[Table, OnConflict | Literal["update"], tuple[str, ...]]

_TABLE_ORDER = {table: position for position, table in enumerate(metadata.sorted_tables)}
# The transaction is idle while a statement is built, and may not be so for long.
_STATEMENT_CHARACTERS = 4 * 2**20


def write(connection: Connection, rows: Mapping[Shape, Sequence[Row]]) -> None:
    """Write the rows. None may come twice, as one statement cannot write a row twice."""
    shapes = sorted(rows, key=lambda shape: (_TABLE_ORDER[shape[0]], shape[1:]))
    if connection.dialect.name == "sqlite":
        for shape in shapes:
            connection.execute(_for_sqlite(*shape), _with_keys(shape, rows[shape]))
        return
    for piece in _pieces(shapes, rows):
        texts = tuple(json.dumps(each, separators=(",", ":")) for each in piece.values())
        statement = _for_postgresql(tuple(piece), connection.dialect.paramstyle)
        connection.exec_driver_sql(statement, texts)


@cache
def _for_sqlite(table: Table, how: str, _columns: tuple[str, ...]) -> Executable:
    if how == "update":
        return table.update().where(*(c == bindparam(f"key_{c.name}") for c in table.primary_key))
    statement = sqlite.insert(table).inline()
    if how == "replace":
        others = {c.name: statement.excluded[c.name] for c in table.c if not c.primary_key}
        return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)
    return statement.on_conflict_do_nothing() if how == "ignore" else statement


def _with_keys(shape: Shape, rows: Sequence[Row]) -> Sequence[Row]:
    table, how, _ = shape
    if how != "update":
        return rows
    renamed = {column.name: f"key_{column.name}" for column in table.primary_key}
    return [{renamed.get(name, name): value for name, value in row.items()} for row in rows]


@lru_cache(500)
def _for_postgresql(shapes: tuple[Shape, ...], paramstyle: str) -> str:
    """Return one statement for all the shapes.

    An application's own connection may be asyncpg's, which numbers its parameters.
    """
    *others, last = (
        _statement(*shape, f"${n}" if paramstyle == "numeric_dollar" else "%s")
        for n, shape in enumerate(shapes, 1)
    )
    parts = ", ".join(f"part_{n} AS ({statement})" for n, statement in enumerate(others))
    return f"WITH {parts} {last}" if others else last


def _statement(table: Table, how: str, columns: tuple[str, ...], parameter: str) -> str:
    """Return the SQL for one shape. Only names from the schema go into the text."""
    given = f"json_populate_recordset(NULL::{table.name}, {parameter}::json) AS given"
    keys = [f'"{column.name}"' for column in table.primary_key]
    names = [f'"{table.c[name].name}"' for name in columns]
    source = "given" if how == "update" else "excluded"
    changes = ", ".join(f"{name} = {source}.{name}" for name in names if name not in keys)
    if how == "update":
        same = " AND ".join(f"{table.name}.{key} = given.{key}" for key in keys)
        return f"UPDATE {table.name} SET {changes} FROM {given} WHERE {same}"
    conflict = {
        "fail": "",
        "ignore": "ON CONFLICT DO NOTHING",
        "replace": f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {changes}",
    }
    listed = ", ".join(names)
    return f"INSERT INTO {table.name} ({listed}) SELECT {listed} FROM {given} {conflict[how]}"


def _pieces(
    shapes: Sequence[Shape], rows: Mapping[Shape, Sequence[Row]]
) -> Iterator[dict[Shape, list[Row]]]:
    """The rows of each statement, ready for JSON. Each is made only when the last has been sent."""
    piece: dict[Shape, list[Row]] = {}
    characters = 0
    for shape in shapes:
        converters = _converters(shape)
        for row in rows[shape]:
            texts = {name: to(row[name]) for name, to in converters if row[name] is not None}
            piece.setdefault(shape, []).append(row | texts)
            characters += sum(map(len, texts.values()))
            if characters >= _STATEMENT_CHARACTERS:
                yield piece
                piece, characters = {}, 0
    if piece:
        yield piece


@cache
def _converters(shape: Shape) -> list[tuple[str, Callable[[Any], Any]]]:
    table, _, columns = shape
    by_type: dict[type, Callable[[Any], Any]] = {
        Json: json_text,
        Moment: datetime.isoformat,
        LargeBinary: lambda data: f"\\x{data.hex()}",
    }
    kinds = ((name, type(table.c[name].type)) for name in columns)
    return [(name, by_type[kind]) for name, kind in kinds if kind in by_type]
