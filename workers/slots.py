"""Limits how many attempts a worker runs at a time."""

import asyncio


class Slots:
    """A semaphore whose size can change. Use it only on the event loop."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._taken = 0
        self._changed = asyncio.Event()

    def are_all_taken(self) -> bool:
        return self._taken >= self.count

    def resize(self, count: int) -> None:
        self.count = count
        self._changed.set()

    async def __aenter__(self) -> None:
        while self.are_all_taken():
            self._changed.clear()
            await self._changed.wait()
        self._taken += 1

    async def __aexit__(self, *_: object) -> None:
        self._taken -= 1
        self._changed.set()
