"""What `stream` and `wait` need of the ledger or of a server."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from holdover.input_checks import check_given
from holdover.records import Operation, Status
from holdover.stream_parts import Cursor, StreamPart

# However short the timeout, an operation that has already ended is returned.
_FIRST_LOOK_SECONDS = 1

Pages = AsyncGenerator[list[StreamPart], None]


@dataclass(frozen=True)
class Reading:
    operation_id: str
    user: str | None
    after: Cursor = Cursor()  # noqa: RUF009 - it is a tuple.
    through_questions: bool = False
    only_events: bool = False
    # The stream also ends when the job waits for a time, a signal, a child or a task. Only
    # LedgerFollower supports this.
    until_any_wait: bool = False

    def __post_init__(self) -> None:
        check_given({"operation ID": self.operation_id, "user": self.user})

    def ends_at(self, status: Status) -> bool:
        if self.until_any_wait and status is Status.SUSPENDED:
            return True
        return status.finished if self.through_questions else status.settled


class Follower(ABC):
    """Follows operations. A failed first request raises Unavailable. Later outages are retried."""

    @abstractmethod
    def pages(self, reading: Reading) -> Pages: ...

    @abstractmethod
    async def status(self, operation_id: str, user: str | None) -> Operation: ...

    @abstractmethod
    async def settled(self, operation_id: str, user: str | None) -> Operation:
        """Waits until an operation that was queued or running a moment ago ends or asks."""

    async def wait(self, operation_id: str, timeout: float | None, user: str | None) -> Operation:
        check_given({"operation ID": operation_id, "user": user})
        seconds = math.inf if timeout is None else timeout
        deadline = asyncio.get_running_loop().time() + seconds
        try:
            async with asyncio.timeout(max(seconds, _FIRST_LOOK_SECONDS)) as limit:
                operation = await self.status(operation_id, user)
                if operation.status.settled:
                    return operation
                limit.reschedule(deadline)
                return await self.settled(operation_id, user)
        except TimeoutError:
            raise TimeoutError(
                f"Operation {operation_id!r} neither ended nor asked in {seconds:g} s."
            ) from None
