"""Who uses the ledger's store: an attempt, or a request to the Agent Server's API."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from holdover.ledger.connection.database import Database
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.concurrency.fair_share import FairShare


@dataclass(frozen=True)
class Caller:
    database: Database
    user: str | None
    # Commits one of the store's ledger functions, given its arguments that follow the lease.
    write: Callable[..., Any]
    room_for_searches: FairShare
    # Gives a loop for async embeddings, which the calling thread may wait for.
    loop: Callable[[], asyncio.AbstractEventLoop]

    @classmethod
    def of(cls, attempt: Attempt) -> "Caller":
        services = attempt.services

        def write(work: Callable[..., Any], *arguments: Any) -> Any:
            return services.writer.submit(work, attempt.lease, *arguments).result()

        room, loop = services.room_for_searches, services.loop_to_wait_for
        return cls(services.database, attempt.claim.user, write, room, loop)
