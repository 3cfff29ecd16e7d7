"""Every worker delivers the outbox. The ledger decides which of them takes a row."""

import asyncio
import time
from dataclasses import dataclass

import httpx2

from holdover.config import Config
from holdover.ledger import outbox
from holdover.ledger.connection.database import Database
from holdover.ledger.outbox import Delivery
from holdover.periodic import PeriodicLoop
from holdover.tasks.endings.provider_errors import retry_after_seconds
from holdover.telemetry.log import log
from holdover.workers.maintenance import webhook_messages

_PAUSE_SECONDS = 0.5
_AT_ONCE = 32
_TIME_TO_SETTLE_SECONDS = 5


@dataclass(frozen=True)
class _Failure:
    cause: str
    retry_after_seconds: float = 0


class WebhookSender(PeriodicLoop):
    """For one webhook, on a thread of its own: a receiver that hangs holds up nothing else."""

    def __init__(self, database: Database, config: Config, name: str, worker: str) -> None:
        super().__init__("webhook sender", log.bind(worker=worker, webhook=name), _PAUSE_SECONDS)
        self._database = database
        self._name = name
        self._webhook = config.webhooks[name]
        self._public_address = config.public_address
        self._tls = httpx2.create_ssl_context()  # Too slow to make for each pass.

    def one_pass(self) -> int:
        """Returns how many deliveries it tried."""
        if not self._database.read(outbox.has_due, self._name):
            return 0
        seconds = self._webhook.timeout_seconds + _TIME_TO_SETTLE_SECONDS
        taken = self._database.write(outbox.take, self._name, _AT_ONCE, seconds)
        outcomes = list(zip(taken, asyncio.run(self._send_all(taken)), strict=True))
        self._database.write(
            outbox.settle,
            [delivery for delivery, failure in outcomes if not failure],
            [(delivery, failure.retry_after_seconds) for delivery, failure in outcomes if failure],
        )
        for delivery, failure in outcomes:
            if failure:
                self._report(delivery, failure)
        return len(taken)

    async def _send_all(self, deliveries: list[Delivery]) -> list[_Failure | None]:
        client = httpx2.AsyncClient(verify=self._tls, timeout=None, follow_redirects=False)
        async with client:
            return await asyncio.gather(*(self._send(client, each) for each in deliveries))

    async def _send(self, client: httpx2.AsyncClient, delivery: Delivery) -> _Failure | None:
        webhook = self._webhook
        body = webhook_messages.body(
            delivery, self._public_address, include_text=webhook.include_text
        )
        headers = webhook_messages.headers(
            delivery.delivery_id, int(time.time()), body, webhook.signing_keys
        )
        try:
            # One deadline for it all, as a receiver may drip. Its body is never read.
            async with (
                asyncio.timeout(webhook.timeout_seconds),
                client.stream("POST", webhook.url, content=body, headers=headers) as response,
            ):
                if response.is_success:
                    return None
                seconds = retry_after_seconds(response.headers.get("retry-after"))
                return _Failure(f"HTTP {response.status_code}", seconds)
        except (TimeoutError, OSError, httpx2.HTTPError, httpx2.InvalidURL) as error:
            return _Failure(type(error).__name__)  # Its text may hold the address, and so a token.

    def _report(self, delivery: Delivery, failure: _Failure) -> None:
        about = self._log.bind(
            operation=delivery.event.operation_id,
            kind=delivery.event.kind,
            tries=delivery.tries,
            cause=failure.cause,
        )
        if delivery.tries >= outbox.MOST_TRIES:
            about.error("gave up on telling a webhook of an event")
        else:
            about.warning("a webhook did not take an event, and will be tried again")
