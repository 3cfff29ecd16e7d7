"""Passes many rows or names as one parameter, a JSON array that the database unpacks.

Binding each value costs several times as much, and on SQLite every writer waits meanwhile.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Executable,
    Table,
    Text,
    bindparam,
    cast,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.dialects.postgresql import JSONB

from holdover.ledger.sql import name_lists
from holdover.ledger.sql.tables import Json, json_text
from holdover.ledger.sql.transaction import Transaction

Row = Sequence[str | None]

_CHARACTERS_PER_STATEMENT = 2**22
_FEW_NAMES = 3
_INSERTS: dict[str, Callable[[Table], sqlite.Insert | postgresql.Insert]] = {
    "sqlite": sqlite.insert,
    "postgresql": postgresql.insert,
}


def insert_new(
    tx: Transaction,
    table: Table,
    columns: Sequence[str],
    rows: Iterable[Row],
    shared: Mapping[str, Any],
) -> list[str]:
    """Insert in order, passing over rows that exist. Returns the first column of the new ones.

    `rows` hold the text columns that differ, as stored. `shared` holds the values of the others.
    """
    statement = _inserting(tx.connection.dialect.name, table, tuple(columns), tuple(shared))
    given = {f"shared_{name}": value for name, value in shared.items()}
    inserted = (tx.execute(statement, given | {"rows": batch}) for batch in _batches(rows))
    return [key for result in inserted for key in result.scalars()]


def insert(
    tx: Transaction,
    table: Table,
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    shared: Mapping[str, Any],
) -> None:
    """Insert rows that are known to be new. `rows` hold the values of text and JSON columns."""
    # A single row is held back, to share a statement with the transaction's other rows.
    if len(rows) == 1:
        tx.insert(table, **dict(zip(columns, rows[0], strict=True)), **shared)
        return
    are_json = [isinstance(table.c[name].type, Json) for name in columns]
    stored = (
        [json_text(cell) if is_json else cell for cell, is_json in zip(row, are_json, strict=True)]
        for row in rows
    )
    insert_new(tx, table, columns, stored, shared)


def insert_into(tx: Transaction, table: Table) -> sqlite.Insert | postgresql.Insert:
    """Return the dialect's own INSERT, which can have an ON CONFLICT clause."""
    return _INSERTS[tx.connection.dialect.name](table)


@cache
def _inserting(
    dialect: str, table: Table, columns: tuple[str, ...], shared: tuple[str, ...]
) -> Executable:
    source, position, cells = _unpacked(dialect, len(columns))
    cells += [bindparam(f"shared_{name}", type_=table.c[name].type) for name in shared]
    # Without a WHERE, SQLite would read ON CONFLICT as part of a join.
    values = select(*cells).select_from(source).where(position.is_not(None)).order_by(position)
    into = _INSERTS[dialect](table)
    statement = into.on_conflict_do_nothing().from_select([*columns, *shared], values)
    return statement.returning(table.c[columns[0]])


def among(tx: Transaction, column: ColumnElement[str], names: Collection[str]) -> Any:
    """As `column.in_`. For a long list of parameters, PostgreSQL would read the whole table."""
    if len(names) <= _FEW_NAMES:
        return column.in_(names)
    listed = bindparam(None, json.dumps(list(names)), Text)
    return name_lists.in_json(tx.connection.dialect.name, column, listed)


def among_found(tx: Transaction, column: ColumnElement[str], names: Any) -> Any:
    """As `column.in_` with a query, which is run first. PostgreSQL would make a join of that."""
    return name_lists.in_query(tx.connection.dialect.name, column, names)


def _unpacked(dialect: str, width: int) -> tuple[Any, ColumnElement[Any], list[Any]]:
    rows = bindparam("rows", type_=Text)
    if dialect == "sqlite":
        source = func.json_each(rows).table_valued("value", "key")
        paths = (literal_column(f"'$[{n}]'", Text) for n in range(width))
        return source, source.c.key, [func.json_extract(source.c.value, path) for path in paths]
    elements = func.jsonb_array_elements(cast(rows, JSONB))
    source = elements.table_valued("value", with_ordinality="key").render_derived()
    cell = source.c.value.op("->>")
    return source, source.c.key, [cell(literal_column(str(n))) for n in range(width)]


def _batches(rows: Iterable[Row]) -> Iterator[str]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(map(len, filter(None, row)))
        if size > _CHARACTERS_PER_STATEMENT:
            yield json.dumps(batch)
            batch, size = [], 0
    if batch:
        yield json.dumps(batch)
