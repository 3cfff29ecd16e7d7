"""Copies what a graph's InMemoryStore holds into the ledger."""

import re
import sys
import threading
from collections import Counter
from collections.abc import Iterator

from langgraph.store.base import Item, SearchOp, get_text_at_path
from langgraph.store.memory import InMemoryStore

from holdover.digest import digest
from holdover.ledger.store import seeds
from holdover.ledger.store.items import ITEMS_PER_BATCH, Address, Indexed
from holdover.ledger.store.seeds import Seed
from holdover.tasks.internals.langgraph import embedded_paths
from holdover.tasks.store.callers import Caller
from holdover.tasks.store.values import content_of

_RANDOM_KEY = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


class Seeding:
    def __init__(self, source: InMemoryStore) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._is_done = False

    def ensure(self, caller: Caller) -> None:
        with self._lock:
            if not self._is_done and (given := list(self._seeds())):
                namespaces = {seed.address.namespace for seed in given}
                new = list(_news(given, caller.database.read(seeds.known, namespaces)))
                for start in range(0, len(new), ITEMS_PER_BATCH):
                    batch = new[start : start + ITEMS_PER_BATCH]
                    caller.write(seeds.add, batch)
            self._is_done = True

    def _seeds(self) -> Iterator[Seed]:
        (found,) = InMemoryStore.batch(self._source, [SearchOp((), limit=sys.maxsize)])
        assert isinstance(found, list)
        for item in found:
            assert isinstance(item, Item)
            content = content_of(item.value, self._indexed(item), None)
            identity = digest([content.terms, content.indexed])
            yield Seed(Address.of(item.namespace, item.key), identity, content)

    def _indexed(self, item: Item) -> Indexed:
        """Infer the `index` that the item was put with from the paths that were embedded."""
        if not self._source.index_config:
            return None
        # A path that gives several texts has each one's number after it.
        paths = {re.sub(r"\.\d+$", "", path) for path in embedded_paths(self._source, item)}
        fields = self._source.index_config.get("fields") or ["$"]
        usual = {path for path in fields if path == "$" or get_text_at_path(item.value, path)}
        return None if paths == usual else sorted(paths) or False


def _news(given: list[Seed], known: dict[Address, str]) -> Iterator[Seed]:
    """Yield the new and changed seeds.

    A key from `uuid4()` differs at each start, so such a seed is known by its value.
    """
    addresses = {seed.address for seed in given}
    earlier = Counter((at.namespace, each) for at, each in known.items() if at not in addresses)
    for seed in sorted(given, key=lambda seed: seed.address):
        is_random = seed.address not in known and _RANDOM_KEY.search(seed.address.key)
        if is_random and earlier[seed.address.namespace, seed.digest]:
            earlier[seed.address.namespace, seed.digest] -= 1
        elif known.get(seed.address) != seed.digest:
            yield seed
