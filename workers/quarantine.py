"""Gives a job that may crash workers its last try alone, so no other job takes the blame."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.endings.kinds import HandBack
from holdover.workers.roster import Roster


class Quarantine:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._over = asyncio.Event()
        self._over.set()

    @property
    def is_active(self) -> bool:
        return not self._over.is_set()

    async def wait_until_over(self) -> None:
        while self.is_active:
            await self._over.wait()

    @contextlib.asynccontextmanager
    async def alone_with(self, attempt: Attempt, patience_seconds: float) -> AsyncIterator[None]:
        """Hands the other attempts back once their tool calls finish, and admits no new ones."""
        self._over.clear()
        try:
            for other in self._roster.attempts():
                if other is not attempt:
                    other.stop(HandBack())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience_seconds):
                    while len(self._roster.operation_ids()) > 1:
                        await asyncio.sleep(0.05)
            yield
        finally:
            self._over.set()
