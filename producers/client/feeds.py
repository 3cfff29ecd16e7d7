"""Follows the ledger as it changes."""

import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

from holdover.errors import Unavailable
from holdover.producers.client.following import blocking
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.producers.client.sync_client import Client
from holdover.records import Event, Operation, Status
from holdover.telemetry.log import log

T = TypeVar("T")

PAUSE_SECONDS = 0.2
_OUTAGE_PAUSE_SECONDS = 1
# A change is stamped when its transaction begins, and shows only once that commits.
_OVERLAP = timedelta(seconds=10)
_PAGE = 1000


def outlasting_outages(look: Callable[[], T]) -> T:
    """Calls `look` until the database answers. Jobs outlive an outage, so waiting for them must."""
    warned = False
    while True:
        try:
            return look()
        except Unavailable as error:
            if not warned:
                log.warning("%s Still waiting.", error)
            warned = True
            time.sleep(_OUTAGE_PAUSE_SECONDS)


class EventFeed:
    """Yields each of an operation's events once, in order. The client must use the ledger."""

    def __init__(self, client: Client, operation_id: str, user: str | None = None) -> None:
        assert isinstance(client.backend, LedgerBackend)
        self._events_after = partial(client.backend.follower.events_after, operation_id)
        self.status = client.status(operation_id, user=user).status
        self._seen = 0

    def until(self, is_enough: Callable[[Status], bool]) -> Iterator[Event]:
        """Yields new events as they come, until `is_enough` accepts the operation's status."""
        while True:
            for event in blocking.result_of(self._events_after(self._seen, time.monotonic())):
                self._seen = event.number
                self.status = Status(event.data.get("status", self.status))
                yield event
            if is_enough(self.status):
                return


class ChangeFeed:
    """Reports every change of status that happens after the feed was created."""

    def __init__(self, client: Client, user: str | None = None) -> None:
        self._client, self._user = client, user
        # Only the ledger's own stamps are compared, as this machine's clock may differ.
        newest = client.list(user=user, limit=1)
        self._latest = newest[0].updated_at if newest else None
        self._shown: dict[str, datetime] = {}
        self._numbers: dict[str, int] = {}
        self._note(self._changed())

    def poll(self) -> list[Event]:
        """The changes since the last poll, oldest first, however brief they were."""
        changed = self._changed()
        news = {
            operation.operation_id: self._news(operation.operation_id)
            for operation in changed
            if self._shown.get(operation.operation_id) != operation.updated_at
        }
        # Nothing is noted until all is read, so an outage in between loses no change.
        self._numbers |= {name: events[-1].number for name, events in news.items() if events}
        self._note(changed)
        merged = heapq.merge(*news.values(), key=lambda event: event.at)
        return [event for event in merged if "status" in event.data]

    def _news(self, operation_id: str) -> Sequence[Event]:
        after = self._numbers.get(operation_id, 0)
        events = self._client.history(operation_id, after=after, user=self._user)
        if after or self._latest is None:
            return events
        since = self._shown.get(operation_id, self._latest - _OVERLAP)
        return [event for event in events if event.at > since]

    def _changed(self) -> list[Operation]:
        since = self._latest - _OVERLAP if self._latest else None
        page = partial(self._client.list, user=self._user, changed_since=since, limit=_PAGE)
        found = list(last := page())
        while len(last) == _PAGE:
            found += (last := page(before=last[-1].operation_id))
        return found

    def _note(self, changed: list[Operation]) -> None:
        self._shown = {operation.operation_id: operation.updated_at for operation in changed}
        self._numbers = {name: n for name, n in self._numbers.items() if name in self._shown}
        self._latest = max(self._shown.values(), default=self._latest)
