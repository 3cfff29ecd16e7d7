"""The one listener that a process has on a ledger. It reads for all who follow an operation.

A streaming job's batches notify it. Other jobs may cost no statement and must not queue for
NOTIFY's lock, so their events are found by one poll for all readers.
"""

import asyncio
import contextlib
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import URL

from holdover.config import Config
from holdover.errors import Unavailable
from holdover.ledger.connection.database import Database
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.streams import news
from holdover.ledger.streams.batches import tag_of
from holdover.ledger.streams.news import Page, Place
from holdover.ledger.streams.notifications import Notifications
from holdover.telemetry.log import log

P = TypeVar("P")
T = TypeVar("T")
# Given where many readers stand, it returns the news by the index of each that has some.
Look = Callable[[Transaction, Sequence[P]], Mapping[int, T]]

# This pause between two reads lets busy readers share them.
_SHORTEST_PAUSE_SECONDS = 0.025
_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.2, 1
# With thousands of readers a poll takes longer, so it is made less often.
_REST_PER_SECOND_OF_POLLING = 50
# More news usually follows, so a reader is polled more often for this long after its last.
_EAGER_SECONDS = 0.6
_OUTAGE_PAUSE_SECONDS = 1
_LINGER_SECONDS = 5


@dataclass(eq=False, slots=True)
class _Request:
    look: Look[Any, Any]
    place: Any
    active_at: float
    future: asyncio.Future[Any]
    # The operation's tag in notifications, or "" if the reader wants no batches.
    tag: str


class Listener:
    """Reads for all of a process's readers.

    Its thread and its connections exist only while somebody reads, and a little longer.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._requests: set[_Request] = set()
        self._eager: set[_Request] = set()
        self._by_tag = defaultdict[str, set[_Request]](set)
        self._notified: set[_Request] = set()
        self._is_running = False
        self._linger_until = 0.0

    async def next_page(self, place: Place, active_at: float) -> Page:
        """Waits for news, through any outage. `active_at` is when more became likely."""
        tag = tag_of(place.operation_id) if place.wants_batches else ""
        return await self.next_news(news.pages, place, active_at, tag)

    async def next_news(self, look: Look[P, T], place: P, active_at: float, tag: str = "") -> T:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        request = _Request(look, place, active_at, future, tag)
        with self._lock:
            self._requests.add(request)
            self._by_tag[request.tag].add(request)
            if time.monotonic() - active_at < _EAGER_SECONDS:
                self._eager.add(request)
            if not self._is_running:
                threading.Thread(target=self._run, name="holdover-listener", daemon=True).start()
                self._is_running = True
        self._wake.set()
        try:
            return await future
        finally:
            self._forget([request])

    def let_go(self) -> None:
        """Close the connections now, unless somebody still reads."""
        self._linger_until = 0
        self._wake.set()

    def _forget(self, requests: list[_Request]) -> None:
        with self._lock:
            for request in filter(self._requests.__contains__, requests):
                for each in (self._requests, self._eager, self._by_tag[request.tag]):
                    each.discard(request)
                if not self._by_tag[request.tag]:
                    del self._by_tag[request.tag]
                self._linger_until = time.monotonic() + _LINGER_SECONDS

    def _on_tags(self, tags: list[str]) -> None:
        with self._lock:
            self._notified.update(*(self._by_tag.get(tag, ()) for tag in tags))
            if self._notified:
                self._wake.set()

    def _run(self) -> None:
        database = Database(self._config)
        notifications = Notifications(database, self._on_tags)
        needs_notifications = database.engine.dialect.name == "postgresql"
        looked_at, poll_at, is_out = -math.inf, 0.0, False
        while (due := self._next_due(looked_at, poll_at)) is not None:
            requests, is_poll = due
            if needs_notifications and any(each.tag for each in requests):
                needs_notifications = False
                notifications.start()
            began = time.monotonic()
            is_out = not self._look(database, requests, is_reported=is_out)
            looked_at = time.monotonic()
            if is_poll:
                rest = (looked_at - began) * _REST_PER_SECOND_OF_POLLING
                poll_at = looked_at + min(max(rest, _POLL_SECONDS), _SLOWEST_POLL_SECONDS)
            time.sleep(_OUTAGE_PAUSE_SECONDS if is_out else _SHORTEST_PAUSE_SECONDS)
        notifications.stop()
        database.close()

    def _next_due(self, looked_at: float, poll_at: float) -> tuple[list[_Request], bool] | None:
        """Wait for the next readers to read for, and say whether they are all.

        None ends the thread.
        """
        while True:
            with self._lock:
                self._wake.clear()
                now = time.monotonic()
                notified, self._notified = self._notified & self._requests, set()
                self._eager = {r for r in self._eager if r.active_at > looked_at - _EAGER_SECONDS}
                newest = max((each.active_at for each in self._eager), default=-math.inf)
                eager_at = looked_at + (looked_at - newest) / 2
                if not self._requests:
                    if (wake_at := self._linger_until) <= now:
                        self._is_running = False
                        return None
                elif now >= poll_at:
                    return list(self._requests), True
                elif notified or now >= eager_at:
                    return list(notified | self._eager), False
                else:
                    wake_at = min(poll_at, eager_at)
            self._wake.wait(wake_at - now)

    def _look(self, database: Database, requests: list[_Request], *, is_reported: bool) -> bool:
        """Read the news for these readers, and deliver it. Returns False during an outage."""
        try:
            outcomes = database.read(_news_for, requests)
        except Unavailable as error:
            if not is_reported:
                log.warning("%s Still waiting.", error)
            return False
        except Exception as error:
            outcomes = dict.fromkeys(requests, error)
        self._forget(list(outcomes))
        by_loop = defaultdict[asyncio.AbstractEventLoop, list[_Request]](list)
        for request in outcomes:
            by_loop[request.future.get_loop()].append(request)
        for loop, theirs in by_loop.items():  # Each loop is woken once.
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(_deliver, theirs, outcomes)
        return True


def _news_for(tx: Transaction, requests: list[_Request]) -> dict[_Request, Any]:
    found: dict[_Request, Any] = {}
    for look in {each.look for each in requests}:
        theirs = [each for each in requests if each.look is look]
        found |= {theirs[at]: its for at, its in look(tx, [r.place for r in theirs]).items()}
    return found


def _deliver(requests: list[_Request], outcomes: dict[_Request, Any]) -> None:
    for request in requests:
        if request.future.done():
            continue
        if isinstance(outcome := outcomes[request], Exception):
            request.future.set_exception(outcome)
        else:
            request.future.set_result(outcome)


_listeners: dict[URL, Listener] = {}
os.register_at_fork(after_in_child=_listeners.clear)  # Their threads are not in the child.


def listener_on(url: URL, config: Config) -> Listener:
    return _listeners.get(url) or _listeners.setdefault(url, Listener(config))


def let_go_of(url: URL) -> None:
    if listener := _listeners.get(url):
        listener.let_go()
