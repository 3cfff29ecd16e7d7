"""The store's items. Writes are behind the lease's fence, and nothing here decodes a value."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import Select, Table, case, or_, select, tuple_

from holdover.input_checks import check_state
from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import store_items as items
from holdover.ledger.sql.tables import store_vectors
from holdover.ledger.sql.transaction import Lease, Transaction
from holdover.ledger.store import filters
from holdover.ledger.store.filters import Comparison, Condition

Namespace = tuple[str, ...]
# The fields to embed. None stands for the index's own, and False for none.
Indexed = Literal[False] | list[str] | None

ITEMS_PER_BATCH = 200
# It sorts after every stored namespace, so no search or listing reaches its items.
HIDDEN_NAMESPACE = "~"


class Address(NamedTuple):
    """A namespace and a key, as stored.

    Each label is JSON, which has no NUL, and a comma. So a prefix of labels is a prefix of text.
    """

    namespace: str
    key: str

    @classmethod
    def of(cls, namespace: Sequence[str], key: str) -> "Address":
        return cls(_joined(namespace), json.dumps(key))

    def parts(self) -> tuple[Namespace, str]:
        return _split(self.namespace), json.loads(self.key)


@dataclass(frozen=True)
class Content:
    value: bytes
    terms: Mapping[str, str]
    indexed: Indexed = None
    ttl_seconds: float | None = None


@dataclass(frozen=True)
class StoredItem:
    address: Address
    value: bytes
    indexed: Indexed
    ttl_seconds: float | None
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class Scope:
    """The items that a search is over."""

    prefix: Sequence[str]
    filter: Sequence[Comparison] = ()

    def conditions(self, tx: Transaction, after: Address | None = None) -> Iterator[Condition]:
        start = _joined(self.prefix)
        yield tuple_(*after) < ADDRESS if after else items.c.namespace >= start
        yield items.c.namespace < f"{start}~"
        yield _is_live(tx)
        yield from (filters.condition(tx, each) for each in self.filter)


ADDRESS = tuple_(items.c.namespace, items.c.key)
ITEMS = select(*items.primary_key, *(items.c[each.name] for each in fields(StoredItem)[1:]))


def fence(tx: Transaction, lease: Lease | None) -> None:
    """Check the lease, if there is one. A request to the Agent Server's API has none."""
    if lease is not None:
        tx.fence(lease)


def put(tx: Transaction, lease: Lease | None, address: Address, content: Content) -> None:
    fence(tx, lease)
    row = row_of(tx, content) | {"is_seed": False}
    insert = bulk.insert_into(tx, items).values(**address._asdict(), **row, created_at=tx.now)
    created_at = case((_is_live(tx), items.c.created_at), else_=insert.excluded.created_at)
    changes = {name: insert.excluded[name] for name in row} | {"created_at": created_at}
    tx.execute(insert.on_conflict_do_update(index_elements=list(items.primary_key), set_=changes))
    drop_vectors(tx, address)


def delete(tx: Transaction, lease: Lease | None, address: Address) -> None:
    fence(tx, lease)
    tx.execute(items.delete().filter_by(**address._asdict()))


def get(tx: Transaction, address: Address) -> StoredItem | None:
    found = read(tx, ITEMS.where(tuple_(*address) == ADDRESS, _is_live(tx)))
    return found[0] if found else None


def newest(tx: Transaction, scope: Scope, offset: int, limit: int) -> list[StoredItem]:
    in_order = ITEMS.order_by(items.c.updated_at.desc(), *items.primary_key)
    return read(tx, in_order.where(*scope.conditions(tx)).offset(offset).limit(limit))


def at(tx: Transaction, scope: Scope, addresses: Sequence[Address]) -> list[StoredItem]:
    """Return the items at these addresses that still pass the filter, in the order given."""
    # The prefix is left out, because a database might then read its whole range.
    wanted = ITEMS.where(_is_live(tx), *(filters.condition(tx, each) for each in scope.filter))
    found = {
        item.address: item
        for some in among(tx, items, addresses)
        for item in read(tx, wanted.where(some))
    }
    return [found[address] for address in addresses if address in found]


def tied(
    tx: Transaction, prefix: Sequence[str], comparison: Comparison, after: Address | None
) -> list[tuple[str, StoredItem]]:
    """Return the next items that tie with the comparison's operand, each after its text's hash."""
    is_tie, its_hash = filters.tie(tx, comparison)
    found = ITEMS.add_columns(its_hash).where(*Scope(prefix).conditions(tx, after), is_tie)
    rows = tx.execute(found.order_by(*items.primary_key).limit(ITEMS_PER_BATCH))
    return [(row[-1], _item(row[:-1])) for row in rows]


def namespaces(tx: Transaction) -> list[Namespace]:
    in_use = select(items.c.namespace).where(*Scope(()).conditions(tx)).distinct()
    return [_split(each) for each in tx.execute(in_use).scalars()]


def without_terms(tx: Transaction, prefix: Sequence[str]) -> list[StoredItem]:
    """Return a batch of the items that were stored under schema 0001, which had no terms."""
    below = ITEMS.where(*Scope(prefix).conditions(tx), items.c.terms.is_(None))
    return read(tx, below.limit(ITEMS_PER_BATCH))


def add_terms(
    tx: Transaction, lease: Lease | None, terms: Sequence[tuple[StoredItem, Mapping[str, str]]]
) -> None:
    fence(tx, lease)
    current = lock_unchanged(tx, [item for item, _ in terms])
    for item, its_terms in terms:
        if item.address in current:
            tx.update(items, **item.address._asdict(), terms=its_terms)
    tx.flush()


def refresh(tx: Transaction, lease: Lease | None, found: Sequence[StoredItem]) -> None:
    """Restart the items' time to live."""
    fence(tx, lease)
    current = lock_unchanged(tx, found)
    for item in found:
        if item.address in current and item.ttl_seconds is not None:
            tx.update(items, **item.address._asdict(), expires_at=tx.after(item.ttl_seconds))
    tx.flush()


def delete_expired(tx: Transaction) -> int:
    """Delete a batch of expired items, and return how many."""
    expired = select(*items.primary_key).where(items.c.expires_at <= tx.now).limit(ITEMS_PER_BATCH)
    some = expired.with_for_update(skip_locked=True).correlate(None)
    return tx.execute(items.delete().where(ADDRESS.in_(some))).rowcount


def lock_unchanged(tx: Transaction, seen: Sequence[StoredItem]) -> set[Address]:
    """Lock the items, and return those that nobody has written or deleted since they were read."""
    rows = select(*items.primary_key, items.c.updated_at).order_by(items.c.key).with_for_update()
    versions = {
        Address(namespace, key): updated_at
        for some in among(tx, items, [item.address for item in seen])
        for namespace, key, updated_at in tx.execute(rows.where(some))
    }
    return {item.address for item in seen if versions.get(item.address) == item.updated_at}


def drop_vectors(tx: Transaction, address: Address) -> None:
    """Delete the item's vectors in every index. Each index embeds it again at its next search."""
    tx.execute(store_vectors.delete().filter_by(**address._asdict()))


def row_of(tx: Transaction, content: Content) -> dict[str, Any]:
    check_state("stored item", content.value)
    expires_at = None if content.ttl_seconds is None else tx.after(content.ttl_seconds)
    return vars(content) | {"expires_at": expires_at, "updated_at": tx.now}


def read(tx: Transaction, statement: Select[*tuple[Any, ...]]) -> list[StoredItem]:
    return [_item(row) for row in tx.execute(statement)]


def among(tx: Transaction, table: Table, addresses: Sequence[Address]) -> Iterator[Condition]:
    """Yield a condition for each namespace, a form that both databases look up by the index."""
    keys: dict[str, list[str]] = {}
    for namespace, key in sorted(addresses):
        keys.setdefault(namespace, []).append(key)
    for namespace, its_keys in keys.items():
        yield (table.c.namespace == namespace) & bulk.among(tx, table.c.key, its_keys)


def _item(row: Sequence[Any]) -> StoredItem:
    return StoredItem(Address(*row[:2]), *row[2:])


def _is_live(tx: Transaction) -> Condition:
    return or_(items.c.expires_at.is_(None), items.c.expires_at > tx.now)


def _joined(namespace: Sequence[str]) -> str:
    return "".join(f"{json.dumps(label)}," for label in namespace)


def _split(joined: str) -> Namespace:
    return tuple(json.loads(f"[{joined[:-1]}]"))
