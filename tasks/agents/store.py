"""LangGraph's long-term `Store`: the ledger's, or the user's own."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any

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
from langgraph.store.memory import InMemoryStore

from holdover.errors import ConfigError
from holdover.ledger.state import store
from holdover.ledger.state.store import StoredItem
from holdover.tasks.agents.sources import opened
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.checkpoints.serializer import SERIALIZER
from holdover.tasks.internals.langgraph import matches_namespace, passes_filter


class LedgerStore(BaseStore):
    """It has no index, so a search's `query` ranks nothing."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._read = attempt.services.database.read

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._do(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _do(self, op: Op) -> Result:
        match op:
            case PutOp(namespace, key, value):
                data = None if value is None else SERIALIZER.dumps_typed(dict(value))[1]
                writer, lease = self._attempt.services.writer, self._attempt.lease
                return writer.submit(store.put, lease, namespace, key, data).result()
            case GetOp(namespace, key):
                found = self._read(store.get, namespace, key)
                return Item(**_fields(found)) if found else None
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp(conditions, depth, limit, offset):
                matching = {
                    namespace[:depth]
                    for namespace in self._read(store.namespaces)
                    if all(matches_namespace(each, namespace) for each in conditions or ())
                }
                return sorted(matching)[offset : offset + limit]

    def _search(self, op: SearchOp) -> list[SearchItem]:
        def wanted(item: StoredItem) -> bool:
            value = _fields(item)["value"]
            with contextlib.suppress(TypeError):  # An item that lacks the field has no order.
                return all(passes_filter(value.get(k), v) for k, v in (op.filter or {}).items())
            return False

        span = slice(op.offset, op.offset + op.limit)
        found = self._read(store.search, op.namespace_prefix, wanted if op.filter else None, span)
        return [SearchItem(**_fields(item)) for item in found]


def is_placeholder(compiled_in: BaseStore | None) -> bool:
    """An empty store in memory is what tutorials compile with. It would forget everything."""
    if type(compiled_in) is InMemoryStore:
        return compiled_in.index_config is None and not compiled_in.list_namespaces(limit=1)
    return compiled_in is None


async def open_store(reference: str, source: Any) -> BaseStore:
    """`source` is a store, a context manager that gives one, or a function that returns either."""
    source = await opened(source, BaseStore)
    if not isinstance(source, BaseStore):
        raise ConfigError(f"The store {reference!r} gave {type(source).__name__}, not a BaseStore.")
    return source


def _fields(item: StoredItem) -> dict[str, Any]:
    return vars(item) | {"value": SERIALIZER.loads_typed(("msgpack", item.value))}
