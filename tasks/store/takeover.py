"""Has the ledger stand in for a graph's InMemoryStore, which would die with its worker."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import TypeGuard

from langgraph.store.base import BaseStore, Op, Result
from langgraph.store.memory import InMemoryStore

from holdover.tasks.store.index import Index

_stand_in: ContextVar[tuple[InMemoryStore, BaseStore] | None] = ContextVar("stand_in", default=None)


class _TakenOver(InMemoryStore):
    """An InMemoryStore that passes a job's operations on to the ledger.

    Nodes and tools often use the object itself, and not the store that they are given.
    """

    __slots__ = ()

    @property
    def supports_ttl(self) -> bool:  # type: ignore[override]
        return self._in_a_job() is not None

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        store = self._in_a_job()
        return store.batch(ops) if store else super().batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        store = self._in_a_job()
        return await (store.abatch(ops) if store else super().abatch(ops))

    def _in_a_job(self) -> BaseStore | None:
        pair = _stand_in.get()
        return pair[1] if pair and pair[0] is self else None


def is_in_memory(store: BaseStore | None) -> TypeGuard[InMemoryStore]:
    """Whether it is a plain InMemoryStore. A user's subclass may keep its items elsewhere."""
    return type(store) in (InMemoryStore, _TakenOver)


def index_of(store: InMemoryStore) -> Index | None:
    """Return the store's index without its `dims`, as an InMemoryStore accepts a wrong one."""
    if not (store.index_config and store.embeddings):
        return None
    embed = store.index_config["embed"]
    usable = store.embeddings if isinstance(embed, str) else embed
    return Index(usable, store.index_config.get("fields"))


def redirect(store: InMemoryStore, to: BaseStore) -> None:
    """Send the store's operations to `to`, in the current task and in the tasks that it starts."""
    store.__class__ = _TakenOver
    _stand_in.set((store, to))
