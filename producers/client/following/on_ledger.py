"""Follows operations through the process's listener on the ledger."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import anyio.to_thread

from holdover.config import Config
from holdover.errors import InvalidInput, Unavailable
from holdover.ledger import views
from holdover.ledger.connection.database import Database
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.streams import news
from holdover.ledger.streams.listener import Listener, listener_on
from holdover.ledger.streams.news import Batch, Head, Place
from holdover.producers.client.following import user_view
from holdover.producers.client.following.follower import Follower, Pages, Reading
from holdover.producers.transcripts.messages import text_of
from holdover.records import Event, Operation, Status
from holdover.state_access import keys_for_user
from holdover.stream_parts import PART_TYPES, Cursor, EventPart, StreamPart

T = TypeVar("T")

_OUTAGE_PAUSE_SECONDS = 1


class LedgerFollower(Follower):
    def __init__(self, config: Config, database: Callable[[], Database]) -> None:
        """`database` is called on a thread, because it may block while it connects."""
        self._config, self._database = config, database

    async def pages(self, reading: Reading) -> Pages:
        if opened := await self.open(reading):
            async for page in opened:
                yield page

    async def open(self, reading: Reading) -> Pages | None:
        """Checks the reader's access now. Returns the pages, or None if the stream has ended."""
        head, keys = await self._read(self._opening, reading)
        if reading.after.event > head.event_count:
            raise InvalidInput(
                f"Operation {reading.operation_id!r} has no event {reading.after.event} "
                "to resume from."
            )
        return None if _is_over(reading, reading.after, head) else self._pages(reading, head, keys)

    async def status(self, operation_id: str, user: str | None) -> Operation:
        return await self._read(views.operation, operation_id, user)

    async def settled(self, operation_id: str, user: str | None) -> Operation:
        began = time.monotonic()
        while True:
            try:
                found = await self._read(_settled_or_event_count, operation_id, user)
            except Unavailable:
                await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
                continue
            if isinstance(found, Operation):
                return found
            status = Status.RUNNING
            while not status.settled:
                for event in await self.events_after(operation_id, found, began):
                    found, status = event.number, Status(event.data.get("status", status))

    async def events_after(self, operation_id: str, number: int, active_at: float) -> list[Event]:
        """Waits for events after `number`. The caller must have checked who may see them."""
        page = await self._listener().next_page(Place(operation_id, Cursor(number)), active_at)
        return [each for each in page if isinstance(each, Event)]

    async def _pages(self, reading: Reading, head: Head, keys: set[str] | None) -> Pages:
        listener, cursor = self._listener(), reading.after
        wants_batches = head.streams and not reading.only_events
        while not _is_over(reading, cursor, head):
            place = Place(
                reading.operation_id, cursor, wants_batches, head.status is Status.RUNNING
            )
            parts: list[StreamPart] = []
            for item in await listener.next_page(place, time.monotonic()):
                if isinstance(item, Batch):
                    parts += _parts_in(item, cursor, keys)
                    cursor = Cursor(cursor.event, item.attempt, item.last_part)
                    continue
                cursor = cursor._replace(event=item.number)
                parts.append(EventPart(str(cursor), item))
                if item.number > head.event_count:
                    status = Status(item.data.get("status", head.status))
                    head = Head(status, item.number, head.streams)
            if parts:
                yield parts

    def _opening(self, tx: Transaction, reading: Reading) -> tuple[Head, set[str] | None]:
        """Returns the stream's head, and the state keys that the reader may see (None for all)."""
        head = news.head(tx, reading.operation_id, reading.user)
        if reading.user is None or reading.only_events or not head.streams:
            return head, None
        operation = views.operation(tx, reading.operation_id, reading.user)
        return head, keys_for_user(self._config, operation)

    def _listener(self) -> Listener:
        return listener_on(self._database().url, self._config)

    async def _read(self, work: Callable[..., T], *args: Any) -> T:
        """Reads on a thread that a timeout abandons, so that it never delays the program's exit."""
        return await anyio.to_thread.run_sync(
            lambda: self._database().read(work, *args), abandon_on_cancel=True
        )


def _settled_or_event_count(
    tx: Transaction, operation_id: str, user: str | None
) -> Operation | int:
    head = news.head(tx, operation_id, user)
    return views.operation(tx, operation_id, user) if head.status.settled else head.event_count


def _is_over(reading: Reading, cursor: Cursor, head: Head) -> bool:
    return cursor.event >= head.event_count and reading.ends_at(head.status)


def _parts_in(batch: Batch, after: Cursor, keys: set[str] | None) -> Iterator[StreamPart]:
    for number, stored in enumerate(batch.parts, batch.last_part - len(batch.parts) + 1):
        if (batch.attempt, number) <= (after.attempt, after.part):
            continue
        if stored.pop("only_for", None) == ("user" if keys is None else "operators"):
            continue
        if keys is not None and not user_view.narrow(stored, keys):
            continue
        if stored["type"] == "token":
            stored["text"] = text_of(stored["message"]["content"])
        if kind := PART_TYPES.get(stored["type"]):  # A later release may store other types.
            yield kind(cursor=f"{after.event}-{batch.attempt}-{number}", **stored)
