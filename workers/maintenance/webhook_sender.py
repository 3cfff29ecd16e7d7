"""Posts the outbox's events to one webhook."""

import time

import httpx2

from holdover.config import Config
from holdover.ledger.connection.database import Database
from holdover.ledger.outbox import Delivery
from holdover.tasks.endings.provider_errors import retry_after_seconds
from holdover.telemetry.log import Logger, log
from holdover.workers.maintenance import webhook_messages
from holdover.workers.maintenance.outbox_sender import Failure, OutboxSender


class HttpSender(OutboxSender):
    def __init__(
        self, name: str, log: Logger, database: Database, channel: str, timeout_seconds: float
    ) -> None:
        super().__init__(name, log, database, channel, timeout_seconds)
        # A TLS context is too slow to create for each pass.
        self._tls = httpx2.create_ssl_context()

    def _connected(self) -> httpx2.AsyncClient:
        self._client = httpx2.AsyncClient(verify=self._tls, timeout=None, follow_redirects=False)
        return self._client

    async def _post(self, url: str, body: bytes, headers: dict[str, str]) -> Failure | None:
        # The response's body is never read.
        async with self._client.stream("POST", url, content=body, headers=headers) as response:
            if response.is_success:
                return None
            seconds = retry_after_seconds(response.headers.get("retry-after"))
            return Failure(f"HTTP {response.status_code}", seconds)


class WebhookSender(HttpSender):
    will_retry = "a webhook did not take an event, and will be tried again"
    gave_up = "gave up on telling a webhook of an event"

    def __init__(self, database: Database, config: Config, name: str, worker: str) -> None:
        self._webhook = config.webhooks[name]
        about = log.bind(worker=worker, webhook=name)
        super().__init__("webhook sender", about, database, name, self._webhook.timeout_seconds)
        self._public_address = config.public_address

    async def _send(self, delivery: Delivery) -> Failure | None:
        webhook = self._webhook
        body = webhook_messages.body(
            delivery, self._public_address, include_text=webhook.include_text
        )
        headers = webhook_messages.headers(
            delivery.delivery_id, int(time.time()), body, webhook.signing_keys
        )
        return await self._post(webhook.url, body, headers)
