"""Chooses a page of a list by way of the right index, which neither planner finds alone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Executable,
    Integer,
    bindparam,
    exists,
    literal_column,
    select,
    text,
    union_all,
)

from holdover.ledger.sql.tables import labels, operations
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Status

# A plan that suits a user with a million operations reads them all for a user with none.
_PLAN_FOR_THESE_VALUES = text("SET LOCAL plan_cache_mode = force_custom_plan")
_NO_SORTING = text("SET LOCAL enable_sort = off")
_SORTING = text("SET LOCAL enable_sort TO DEFAULT")
_NARROWEST_FIRST = ("parent", "thread", "since", "label", "user", "agent", "status")


def in_index_order(tx: Transaction, page: Executable) -> Sequence[str]:
    """Run a query with sorting off.

    If its statistics show few rows, PostgreSQL would sort them all instead of reading the index.
    """
    if tx.connection.dialect.name == "sqlite":
        return tx.execute(page).scalars().all()
    tx.execute(_NO_SORTING)
    found = tx.execute(page).scalars().all()
    tx.execute(_SORTING)
    return found


def next_value(column: ColumnElement[str], *among: ColumnElement[bool]) -> Executable:
    """The statement that `distinct_values` steps with."""
    following = select(column).where(column > bindparam("after"), *among)
    return following.order_by(column).limit(literal_column("1"))


def distinct_values(tx: Transaction, step: Executable, after: str = "") -> Iterator[str]:
    """Yield a column's values with one index lookup each. DISTINCT would read the whole index."""
    while after := tx.execute(step, {"after": after}).scalar() or "":
        yield after


def containing(part: str) -> str:
    """Return a LIKE pattern for the texts that contain `part`. Its escape character is a slash."""
    return "%" + re.sub("[%_/]", r"/\g<0>", part) + "%"


def newest(
    tx: Transaction,
    filters: Mapping[str, str],
    *,
    below: int | None,
    changed_since: datetime | None,
    limit: int,
    labelled: Sequence[str] = (),
    id_contains: str | None = None,
) -> Sequence[int]:
    """The operations' numbers. `filters` maps columns to the values that they must have."""
    given: dict[str, Any] = {**filters, "below": below, "since": changed_since, "limit": limit}
    given = {name: value for name, value in given.items() if value is not None}
    given |= {f"label{at or ''}": label for at, label in enumerate(labelled)}
    if id_contains:
        given["pattern"] = containing(id_contains)
    is_sqlite = tx.connection.dialect.name == "sqlite"
    if not is_sqlite:
        tx.execute(_PLAN_FOR_THESE_VALUES)
    return tx.execute(_statement(frozenset(given), is_sqlite), given).scalars().all()


@lru_cache(500)
def _statement(given: frozenset[str], is_sqlite: bool) -> Executable:
    lead = next((name for name in _NARROWEST_FIRST if name in given), None)
    by_status = lead in ("user", "agent")
    # SQLite has no statistics. An expression in place of a column keeps it from that index.
    number = operations.c.number + 0 if is_sqlite and lead == "since" else operations.c.number
    found = select(operations.c.number)
    for name in sorted(name for name in given if name.startswith("label")):
        one = labels.alias(name)
        has_it = one.c.label == bindparam(name), one.c.number == operations.c.number
        if name == lead:
            number, found = one.c.number, found.where(*has_it)
        else:
            found = found.where(exists().where(*has_it))
    for name in sorted(given & {"parent", "thread", "user", "agent", "status"}):
        indexed = not is_sqlite or name == lead or (name == "status" and by_status)
        column = operations.c[name] if indexed else operations.c[name].concat("")
        found = found.where(column == bindparam(name))
    if "pattern" in given:
        found = found.where(operations.c.operation_id.ilike(bindparam("pattern"), escape="/"))
    if "since" in given:
        found = found.where(operations.c.updated_at >= bindparam("since"))
    if "below" in given:
        found = found.where(number < bindparam("below"))
    limit = bindparam("limit", type_=Integer)
    found = found.order_by(number.desc()).limit(limit)
    if "status" in given or not by_status:
        return found
    # These indexes are ordered within each status, so with no status given, one page of each is
    # merged.
    each = (select(found.where(operations.c.status == s.value).subquery()) for s in Status)
    merged = union_all(*each).subquery()
    return select(merged).order_by(merged.c.number.desc()).limit(limit)
