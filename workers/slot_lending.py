"""Keeps a full worker from deadlocking on jobs that wait for runs which they have started."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection
from typing import Self

from holdover.errors import Unavailable
from holdover.ledger.agent_server import awaited
from holdover.ledger.connection.database import Database

_PAUSE_SECONDS = 0.5


class Loan:
    """Lends a job's slot to the runs that it waits for, one at a time, while the worker is full."""

    def __init__(
        self,
        database: Database,
        agents: Collection[str],
        is_full: Callable[[], bool],
        run: Callable[[str], Awaitable[object]],
    ) -> None:
        self._database, self._agents, self._is_full, self._run = database, agents, is_full, run
        self._loop = asyncio.get_running_loop()
        self._run_ids: set[str] = set()
        self._is_over = asyncio.Event()
        self._lending: asyncio.Task[None] | None = None

    def offer_to(self, run_id: str) -> None:
        """Lets that run borrow the slot. It may be called from any thread."""
        self._loop.call_soon_threadsafe(self._add, run_id)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Waits for the attempt that has borrowed the slot, so that the slot stays taken."""
        self._is_over.set()
        if self._lending:
            await self._lending

    def _add(self, run_id: str) -> None:
        self._run_ids.add(run_id)
        if self._lending is None and not self._is_over.is_set():
            self._lending = asyncio.create_task(self._lend())

    async def _lend(self) -> None:
        while not self._is_over.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._is_over.wait(), _PAUSE_SECONDS)
            with contextlib.suppress(Unavailable):
                for operation_id in await self._due() if self._is_needed() else ():
                    if self._is_needed():
                        await self._run(operation_id)

    def _is_needed(self) -> bool:
        return self._is_full() and not self._is_over.is_set()

    async def _due(self) -> list[str]:
        read, run_ids = self._database.read, list(self._run_ids)
        return await asyncio.to_thread(read, awaited.due_before, run_ids, self._agents)
