"""Finds who holds an API key, without asking the ledger for each request."""

import asyncio
import time

from cachetools import LRUCache

from holdover.ledger.auth import identities
from holdover.ledger.auth.identities import Principal
from holdover.ledger.connection.database import Database

_MOST_KEYS = 10_000


class KeyHolders:
    """Caches valid keys, on one event loop.

    Wrong keys are not cached, so a new key works at once.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._found = LRUCache[str, tuple[Principal, float]](_MOST_KEYS)

    async def find(self, key: str) -> Principal | None:
        # The cache time starts before the read, so a slow read cannot outlast `keys revoke`'s wait.
        now, name = time.monotonic(), identities.hash_of(key)
        if (found := self._found.get(name)) and now < found[1]:
            return found[0]
        principal = await asyncio.to_thread(self._database.read, identities.holder_of_key, key)
        if principal:
            self._found[name] = principal, now + identities.KEY_CACHE_SECONDS
        return principal
