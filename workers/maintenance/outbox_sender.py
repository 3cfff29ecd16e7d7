"""Every worker delivers the outbox. The ledger decides which of them takes a row."""

import asyncio
import contextlib
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from holdover.ledger import outbox
from holdover.ledger.connection.database import Database
from holdover.ledger.outbox import Delivery
from holdover.periodic import PeriodicLoop
from holdover.telemetry.log import Logger

_PAUSE_SECONDS = 0.5
AT_ONCE = 32
_TIME_TO_SETTLE_SECONDS = 5


@dataclass(frozen=True)
class Failure:
    cause: str
    retry_after_seconds: float = 0


class OutboxSender(PeriodicLoop):
    """Delivers one channel on its own thread, so a receiver that hangs delays nothing else."""

    will_retry: str
    gave_up: str

    def __init__(
        self, name: str, log: Logger, database: Database, channel: str, timeout_seconds: float
    ) -> None:
        super().__init__(name, log, _PAUSE_SECONDS)
        self._database = database
        self._channel = channel
        self._timeout_seconds = timeout_seconds

    @abstractmethod
    async def _send(self, delivery: Delivery) -> Failure | None:
        """Sends one delivery. Returns None if it is done with, or a Failure to have it retried."""

    def _connected(self) -> contextlib.AbstractAsyncContextManager[Any]:
        """Holds what the deliveries of one pass share."""
        return contextlib.nullcontext()

    def _log_for(self, delivery: Delivery) -> Logger:
        return self._log.bind(operation=delivery.event.operation_id, kind=delivery.event.kind)

    def one_pass(self) -> int:
        """Returns how many deliveries it tried, once none is under way."""
        taken = self._take(AT_ONCE)
        return asyncio.run(self._send_all(taken)) if taken else 0

    def _take(self, most: int) -> list[Delivery]:
        if not most or self._stopped.is_set():
            return []
        if not self._database.read(outbox.has_due, self._channel):
            return []
        seconds = self._timeout_seconds + _TIME_TO_SETTLE_SECONDS
        return self._database.write(outbox.take, self._channel, most, seconds)

    async def _send_all(self, taken: list[Delivery]) -> int:
        """While some deliveries are slow, the others are settled and new ones take their place."""
        tried = 0
        under_way: dict[asyncio.Task[Failure | None], Delivery] = {}
        async with self._connected():
            while taken or under_way:
                tried += len(taken)
                under_way |= {asyncio.create_task(self._try(each)): each for each in taken}
                done, _ = await asyncio.wait(under_way, timeout=_PAUSE_SECONDS)
                if outcomes := [(under_way.pop(task), task.result()) for task in done]:
                    await asyncio.to_thread(self._settle, outcomes)
                room = AT_ONCE - len(under_way) if under_way else 0
                taken = await asyncio.to_thread(self._take, room)
        return tried

    async def _try(self, delivery: Delivery) -> Failure | None:
        try:
            # One deadline covers the whole delivery, because a receiver may answer a byte at a
            # time.
            async with asyncio.timeout(self._timeout_seconds):
                return await self._send(delivery)
        except Exception as error:
            return Failure(type(error).__name__)  # Its text may hold the address, and so a token.

    def _settle(self, outcomes: list[tuple[Delivery, Failure | None]]) -> None:
        failures = [(delivery, failure) for delivery, failure in outcomes if failure]
        self._database.write(
            outbox.settle,
            [delivery for delivery, failure in outcomes if not failure],
            [(delivery, failure.retry_after_seconds) for delivery, failure in failures],
        )
        for delivery, failure in failures:
            about = self._log_for(delivery).bind(tries=delivery.tries, cause=failure.cause)
            if delivery.tries >= outbox.MOST_TRIES:
                about.error(self.gave_up)
            else:
                about.warning(self.will_retry)
