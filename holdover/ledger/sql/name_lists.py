"""Conditions on a list of names that is one parameter, so that one statement serves any length.

Given an array whose length it can see, PostgreSQL would plan the statement anew each time.
"""

from typing import Any

from sqlalchemy import ColumnElement, Text, any_, bindparam, cast, func, select
from sqlalchemy.dialects.postgresql import JSONB

_NAMES = bindparam("names", type_=Text)


def in_json(dialect: str, column: ColumnElement[str], listed: Any = _NAMES) -> Any:
    """Return `column IN listed`, for a JSON array. By default that is the parameter `names`."""
    if dialect == "sqlite":
        return in_query(dialect, column, select(func.json_each(listed).table_valued("value")))
    return in_query(dialect, column, select(func.jsonb_array_elements_text(cast(listed, JSONB))))


def in_query(dialect: str, column: ColumnElement[str], names: Any) -> Any:
    if dialect == "sqlite":
        return column.in_(names)
    return column == any_(func.array(names.scalar_subquery()))
