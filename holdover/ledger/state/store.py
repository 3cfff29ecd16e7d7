"""The items of LangGraph's long-term store. Writes are behind the lease's fence."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import Row, select

from holdover.input_checks import check_state
from holdover.ledger.sql.tables import store_items as items
from holdover.ledger.sql.transaction import Lease, Transaction

Namespace = tuple[str, ...]


@dataclass(frozen=True)
class StoredItem:
    namespace: Namespace
    key: str
    value: bytes
    created_at: datetime
    updated_at: datetime


def put(
    tx: Transaction, lease: Lease, namespace: Sequence[str], key: str, value: bytes | None
) -> None:
    """No value deletes the item."""
    tx.fence(lease)
    which = {"namespace": _joined(namespace), "key": json.dumps(key)}
    if value is None:
        tx.execute(items.delete().filter_by(**which))
        return
    check_state("stored item", value)
    # In two steps, so that an item that exists keeps its `created_at`.
    empty: dict[str, Any] = {"value": b"", "created_at": tx.now, "updated_at": tx.now}
    tx.insert(items, on_conflict="ignore", **which, **empty)
    tx.update(items, **which, value=value, updated_at=tx.now)


def get(tx: Transaction, namespace: Sequence[str], key: str) -> StoredItem | None:
    found = select(items).filter_by(namespace=_joined(namespace), key=json.dumps(key))
    row = tx.execute(found).first()
    return _item(row) if row else None


def search(
    tx: Transaction, prefix: Sequence[str], wanted: Callable[[StoredItem], bool] | None, span: slice
) -> list[StoredItem]:
    """The newest first."""
    start = _joined(prefix)
    below = select(items).where(items.c.namespace >= start, items.c.namespace < f"{start}~")
    below = below.order_by(items.c.updated_at.desc(), items.c.namespace, items.c.key)
    if wanted is None:
        return [_item(row) for row in tx.execute(below.slice(span.start, span.stop))]
    with tx.execute(below.execution_options(yield_per=200)) as rows:
        return list(islice(filter(wanted, map(_item, rows)), span.start, span.stop))


def namespaces(tx: Transaction) -> list[Namespace]:
    return [_split(each) for each in tx.execute(select(items.c.namespace).distinct()).scalars()]


def _joined(namespace: Sequence[str]) -> str:
    """Each label as JSON, which has no NUL, and a comma. So a prefix of labels is one of text."""
    return "".join(f"{json.dumps(label)}," for label in namespace)


def _split(joined: str) -> Namespace:
    return tuple(json.loads(f"[{joined[:-1]}]"))


def _item(row: Row[*tuple[Any, ...]]) -> StoredItem:
    key = json.loads(row.key)
    return StoredItem(_split(row.namespace), key, row.value, row.created_at, row.updated_at)
