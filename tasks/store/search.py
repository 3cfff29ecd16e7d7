"""Searches the ledger's store.

No connection is held while items are decoded, embedded or ranked.
"""

import contextlib
from collections.abc import Iterator
from typing import ParamSpec, TypeVar

from langgraph.store.base import SearchOp

from holdover.errors import ConfigError
from holdover.ledger.connection.database import Work
from holdover.ledger.store import filters, items, vectors
from holdover.ledger.store.filters import Comparison
from holdover.ledger.store.items import Address, Scope, StoredItem
from holdover.ledger.store.vectors import Page, Vector
from holdover.tasks.concurrency.loops import running_loop
from holdover.tasks.store.callers import Caller
from holdover.tasks.store.index import Index
from holdover.tasks.store.values import as_json, value_of

P = ParamSpec("P")
T = TypeVar("T")
Found = list[tuple[StoredItem, float | None]]


class Search:
    def __init__(self, caller: Caller, op: SearchOp) -> None:
        if min(op.limit, op.offset) < 0:
            raise ValueError("A search's limit and offset cannot be negative.")
        self._op = op
        self._caller = caller
        comparisons = list(filters.comparisons_of(as_json(op.filter or {})))
        if comparisons:
            self._add_missing_terms()
        self._scope = Scope(op.namespace_prefix, [self._break_ties(each) for each in comparisons])

    def _read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self._caller.room_for_searches.take(self._caller.user):
            return self._caller.database.read(work, *args, **kwargs)

    def newest(self, extra: int = 0) -> Found:
        found = self._read(items.newest, self._scope, self._op.offset, self._op.limit + extra)
        return [(item, None) for item in found]

    def all_or_refuse(self) -> Found:
        """Return every match, or raise if there are too many.

        With no index to rank them, an item that is left out might be the one that is wanted.
        """
        if len(found := self.newest(extra=1)) > self._op.limit:
            raise ConfigError(
                f"A search of the store has a query and more matches than its limit of "
                f"{self._op.limit}, but there is no index to choose the best. Set store_index = "
                '{ embed = "PROVIDER:MODEL" }, or store_index = false to take the newest.'
            )
        return found

    def nearest(self, index: Index, text: str) -> Found:
        from holdover.tasks.store import ranking  # NumPy is slow to load.

        query = index.of_query(self._caller, text)
        name, count = index.name(self._caller, query), self._op.offset + self._op.limit
        self._add_missing_vectors(index, name)
        best = self._read(vectors.nearest, self._scope, name, query, count)
        if best is None:
            best = ranking.nearest(self._pages(name, query), query, count)
        scores = dict(best[self._op.offset :])
        found = self._read(items.at, self._scope, list(scores))
        return [(item, scores[item.address]) for item in found]

    def _pages(self, name: str, query: Vector) -> Iterator[Page]:
        after: Address | None = None
        while True:
            yield (page := self._read(vectors.page, self._scope, name, len(query), after))
            if (after := page.last) is None:
                return

    def _add_missing_terms(self) -> None:
        while old := self._read(items.without_terms, self._op.namespace_prefix):
            terms = [(item, filters.terms_of(as_json(value_of(item)))) for item in old]
            self._caller.write(items.add_terms, terms)

    def _break_ties(self, comparison: Comparison) -> Comparison:
        """Compare the long texts that SQL cannot order, as they start as the operand does."""
        if not comparison.may_tie:
            return comparison
        passing: set[str] = set()
        after: Address | None = None
        while tied := self._read(items.tied, self._op.namespace_prefix, comparison, after):
            for its_hash, item in tied:
                if comparison.is_passed_by(as_json(value_of(item))):
                    passing.add(its_hash)
                after = item.address
        return comparison._replace(passing_ties=passing)

    def _add_missing_vectors(self, index: Index, name: str) -> None:
        """Embed the items that were stored with no index, or under another one."""
        after: Address | None = None
        while lacking := self._read(vectors.missing, self._scope, name, after):
            after = lacking[-1].address
            # An event loop must not wait for the lock, as the job that holds it may need that loop.
            with contextlib.nullcontext() if running_loop() else index.catching_up:
                if lacking := self._read(vectors.still_missing, name, lacking):
                    values = [(value_of(item), item.indexed) for item in lacking]
                    made = list(zip(lacking, index.of_items(self._caller, values), strict=True))
                    self._caller.write(vectors.add, name, made)
