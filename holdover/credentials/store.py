"""The store of MCP's OAuth client, encrypted in the ledger.

The client takes a lock through `compare_and_set` before it spends a refresh token or a code.
"""

import asyncio

from mcp.client.oauth import StoreKey

from holdover.credentials.keyring import Keyring
from holdover.ledger.auth import tokens
from holdover.ledger.connection.database import Database


class TokenStore:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring

    async def get(self, key: StoreKey, /) -> str | None:
        return (await asyncio.to_thread(self._load, str(key)))[1]

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        name, user = str(key), key.context.user_id if key.context else None

        def swap() -> bool:
            seen, current = self._load(name)
            if current != expected:
                return False
            sealed = None if value is None else self._keyring.seal(name, value)
            return self._database.write(tokens.swap, name, seen, sealed, user, ttl)

        return await asyncio.to_thread(swap)

    def _load(self, name: str) -> tuple[bytes | None, str | None]:
        sealed = self._database.read(tokens.get, name)
        return sealed, None if sealed is None else self._keyring.unseal(name, sealed)
