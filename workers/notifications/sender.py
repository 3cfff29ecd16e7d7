"""Sends the outbox's questions to one audience of a `[notifications]` table."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from holdover.config import Config
from holdover.config.notifications import Audience
from holdover.ledger import outbox
from holdover.ledger.connection.database import Database
from holdover.ledger.outbox import Delivery
from holdover.telemetry.log import Logger, log
from holdover.workers.maintenance.outbox_sender import AT_ONCE, Failure, OutboxSender
from holdover.workers.notifications import messages, services
from holdover.workers.notifications.address_book import AddressBook

T = TypeVar("T")


class TooManyStuckSends(Exception):
    """Calls that outlasted their timeout hold all the threads that a sender may have."""


def notification_senders(
    database: Database, config: Config, worker: str
) -> Iterator["NotificationSender"]:
    for name, settings in config.notifications.items():
        addresses = AddressBook(config, name)
        for audience in settings.audiences:
            yield NotificationSender(database, config, name, audience, addresses, worker)


class NotificationSender(OutboxSender):
    will_retry = "a notification did not arrive, and will be tried again"
    gave_up = "gave up on a notification"

    def __init__(
        self,
        database: Database,
        config: Config,
        name: str,
        audience: Audience,
        addresses: AddressBook,
        worker: str,
    ) -> None:
        settings, channel = config.notifications[name], outbox.channel_of(name, audience)
        about = log.bind(worker=worker, notifications=channel)
        super().__init__("notification sender", about, database, channel, settings.timeout_seconds)
        self._audience = audience
        self._addresses = addresses
        self._include_text = settings.include_text
        self._public_address = config.public_address
        self._threads = threading.Semaphore(2 * AT_ONCE)

    def _log_for(self, delivery: Delivery) -> Logger:
        about = self._log.bind(operation=delivery.event.operation_id)
        return about.bind(user=delivery.recipient) if delivery.recipient else about

    async def _send(self, delivery: Delivery) -> Failure | None:
        if not (delivery.question and delivery.question_is_open):
            return None
        url = await self._in_thread(self._addresses.url_for, self._audience, delivery.recipient)
        if inspect.isawaitable(url):
            url = await url
        if not url:
            self._log_for(delivery).warning("a user has no address, and is not told of a question")
            return None
        message = messages.about(
            delivery.question, self._public_address, include_text=self._include_text
        )
        cause = await self._in_thread(services.send, url, message, self._timeout_seconds)
        return Failure(cause) if cause else None

    async def _in_thread(self, function: Callable[..., T], *args: Any) -> T:
        """Calls `function` on a daemon thread. A pool would wait for a hung call, even at exit."""
        if not self._threads.acquire(blocking=False):
            raise TooManyStuckSends
        outcome = Future[T]()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result(function(*args))
            except Exception as error:
                outcome.set_exception(error)
            finally:
                self._threads.release()

        threading.Thread(target=run, name="holdover-notification", daemon=True).start()
        return await asyncio.wrap_future(outcome)
