"""LangGraph's `BaseStore`, over the ledger."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from holdover.ledger.store import items, vectors
from holdover.ledger.store.items import Address, StoredItem
from holdover.tasks.internals.langgraph import matches_namespace
from holdover.tasks.store.callers import Caller
from holdover.tasks.store.index import Index
from holdover.tasks.store.search import Search
from holdover.tasks.store.seeding import Seeding
from holdover.tasks.store.values import content_of, value_of

# False is `store_index = false`, which ignores a query. None means that no index is set.
IndexChoice = Index | Literal[False] | None


class LedgerStore(BaseStore):
    supports_ttl = True

    def __init__(
        self, caller: Caller, index: IndexChoice = None, seeding: Seeding | None = None
    ) -> None:
        self._caller = caller
        self._index = index
        self._seeding = seeding
        self._read = caller.database.read
        self._write = caller.write

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        if self._seeding:
            self._seeding.ensure(self._caller)
        return [self._do(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _do(self, op: Op) -> Result:
        match op:
            case PutOp():
                self._put(op)
                return None
            case GetOp(namespace, key, refresh_ttl):
                found = self._read(items.get, Address.of(namespace, key))
                if found and refresh_ttl:
                    self._refresh([found])
                return Item(**_fields(found)) if found else None
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp(conditions, depth, limit, offset):
                matching = {
                    namespace[:depth]
                    for namespace in self._read(items.namespaces)
                    if all(matches_namespace(each, namespace) for each in conditions or ())
                }
                return sorted(matching)[offset : offset + limit]

    def _put(self, op: PutOp) -> None:
        address, index = Address.of(op.namespace, op.key), self._index
        if op.value is None:
            self._write(items.delete, address)
            return
        content = content_of(op.value, op.index, op.ttl)
        made = index.of_items(self._caller, [(op.value, op.index)])[0] if index else []
        if index and made:
            self._write(vectors.put, address, content, index.name(self._caller, made[0]), made)
        else:
            self._write(items.put, address, content)

    def _search(self, op: SearchOp) -> list[SearchItem]:
        search = Search(self._caller, op)
        if not op.query or self._index is False:
            found = search.newest()
        elif self._index is None:
            found = search.all_or_refuse()
        else:
            found = search.nearest(self._index, op.query)
        if op.refresh_ttl:
            self._refresh([item for item, _ in found])
        return [SearchItem(**_fields(item), score=score) for item, score in found]

    def _refresh(self, found: Sequence[StoredItem]) -> None:
        if expiring := [item for item in found if item.ttl_seconds is not None]:
            self._write(items.refresh, expiring)


def _fields(item: StoredItem) -> dict[str, Any]:
    namespace, key = item.address.parts()
    times = {"created_at": item.created_at, "updated_at": item.updated_at}
    return {"namespace": namespace, "key": key, "value": value_of(item)} | times
