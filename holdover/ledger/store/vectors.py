"""The items' embeddings, under the name of the index that made them. Each has length 1 or 0."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Float,
    LargeBinary,
    Select,
    Text,
    and_,
    bindparam,
    cast,
    func,
    select,
    true,
)
from sqlalchemy.types import UserDefinedType

from holdover.ledger.sql.tables import store_items, store_vectors
from holdover.ledger.sql.transaction import Lease, Transaction
from holdover.ledger.store import items
from holdover.ledger.store.filters import Condition
from holdover.ledger.store.items import Address, Content, Scope, StoredItem

Vector = list[float]

_PGVECTOR_MAX_DIMS = 16_000
_NUMBERS_PER_PAGE = 2**20


@dataclass(frozen=True)
class Page:
    """A row for each vector, and one with None for an item that has none."""

    rows: Sequence[tuple[str, str, bytes | None]]
    # Where the next page begins, if there may be one.
    last: Address | None
    # A row's bytes end in its numbers: floats of this NumPy type, in every `stride`th place.
    dtype: str
    stride: int


class _Pgvector(UserDefinedType[str]):
    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "vector"


def put(
    tx: Transaction,
    lease: Lease | None,
    address: Address,
    content: Content,
    index: str,
    vectors: Sequence[Vector],
) -> None:
    """Store an item together with its vectors."""
    items.put(tx, lease, address, content)
    _insert(tx, index, address, vectors)


def add(
    tx: Transaction,
    lease: Lease | None,
    index: str,
    made: Sequence[tuple[StoredItem, Sequence[Vector]]],
) -> None:
    """Store vectors for items that lacked them, skipping any item that has changed meanwhile."""
    items.fence(tx, lease)
    current = items.lock_unchanged(tx, [item for item, _ in made])
    for item, vectors in made:
        if item.address in current:
            _insert(tx, index, item.address, vectors)


def missing(tx: Transaction, scope: Scope, index: str, after: Address | None) -> list[StoredItem]:
    """The next items that this index has not seen."""
    lacking = items.ITEMS.where(*scope.conditions(tx, after), ~_of_item(index).exists())
    return items.read(tx, lacking.order_by(*store_items.primary_key).limit(items.ITEMS_PER_BATCH))


def still_missing(tx: Transaction, index: str, lacking: Sequence[StoredItem]) -> list[StoredItem]:
    embedded = select(store_vectors.c.namespace, store_vectors.c.key).filter_by(index_name=index)
    done = {
        Address(*row)
        for some in items.among(tx, store_vectors, [item.address for item in lacking])
        for row in tx.execute(embedded.where(some))
    }
    return [item for item in lacking if item.address not in done]


def nearest(
    tx: Transaction, scope: Scope, index: str, query: Vector, count: int
) -> list[tuple[Address, float | None]] | None:
    """Rank the items exactly with pgvector. Returns None if the database cannot rank them."""
    if tx.connection.dialect.name != "postgresql" or len(query) > _PGVECTOR_MAX_DIMS:
        return None
    if not tx.execute(select(func.to_regtype("vector").is_not(None))).scalar():
        return None
    # The vector is in a subquery so that it is parsed only once.
    wanted = select(cast(bindparam(None, json.dumps(query), Text), _Pgvector())).scalar_subquery()
    distance = cast(store_vectors.c.embedding, _Pgvector()).op("<#>", return_type=Float)(wanted)
    best = _of_item(index).with_only_columns((-func.min(distance)).label("score")).lateral()
    scored = select(*store_items.primary_key, best.c.score).join_from(store_items, best, true())
    in_order = scored.order_by(best.c.score.desc().nulls_last(), *store_items.primary_key)
    rows = tx.execute(in_order.where(*scope.conditions(tx)).limit(count))
    return [(Address(namespace, key), score) for namespace, key, score in rows]


def page(tx: Transaction, scope: Scope, index: str, dims: int, after: Address | None) -> Page:
    """Return the next items' vectors, for the caller to rank after it has freed the connection."""
    size = max(1, _NUMBERS_PER_PAGE // max(dims, 256))
    some = select(*store_items.primary_key).where(*scope.conditions(tx, after))
    chosen = some.order_by(*store_items.primary_key).limit(size).subquery()
    embedding = store_vectors.c.embedding
    if tx.connection.dialect.name == "sqlite":
        data, dtype, stride = cast(embedding, LargeBinary), "<f4", 1
    else:  # PostgreSQL's binary form has each number's length before it.
        data, dtype, stride = cast(func.array_send(embedding), LargeBinary), ">f4", 2
    joined = chosen.outerjoin(store_vectors, _belongs(chosen.c.namespace, chosen.c.key, index))
    found = select(chosen.c.namespace, chosen.c.key, data).select_from(joined)
    rows = tx.execute(found.order_by(chosen.c.namespace, chosen.c.key)).all()
    return Page(rows, Address(*rows[-1][:2]) if len(rows) >= size else None, dtype, stride)


def _of_item(index: str) -> Select[int]:
    belongs = _belongs(store_items.c.namespace, store_items.c.key, index)
    return select(store_vectors.c.number).where(belongs).correlate(store_items)


def _belongs(namespace: ColumnElement[str], key: ColumnElement[str], index: str) -> Condition:
    columns = store_vectors.c
    return and_(columns.namespace == namespace, columns.key == key, columns.index_name == index)


def _insert(tx: Transaction, index: str, address: Address, vectors: Sequence[Vector]) -> None:
    # An item with nothing to embed gets a row too, so that it is not looked at again.
    for number, vector in enumerate(vectors or [None]):
        row = {"index_name": index, "number": number, "embedding": vector}
        tx.insert(store_vectors, on_conflict="ignore", **address._asdict(), **row)
