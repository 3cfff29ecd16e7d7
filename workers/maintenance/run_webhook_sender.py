"""Tells the `webhook` of a run of the Agent Server's API that the run has ended."""

from holdover.agent_server import webhooks
from holdover.agent_server.in_worker.own_server import OwnServer
from holdover.config import Config
from holdover.config.imports import enter_project
from holdover.errors import InvalidInput
from holdover.ledger.connection.database import Database
from holdover.ledger.outbox import Delivery
from holdover.ledger.run_ends import WEBHOOK_CHANNEL
from holdover.tasks.concurrency.other_loops import run_on
from holdover.telemetry.log import log
from holdover.workers.maintenance.outbox_sender import Failure
from holdover.workers.maintenance.webhook_sender import HttpSender

_TIMEOUT_SECONDS = 30


class RunWebhookSender(HttpSender):
    will_retry = "a run's webhook did not take its result, and will be tried again"
    gave_up = "gave up on a run's webhook"

    def __init__(self, database: Database, config: Config, server: OwnServer, worker: str) -> None:
        """Raises ConfigError if the webhook settings cannot be used."""
        about = log.bind(worker=worker)
        super().__init__("run webhook sender", about, database, WEBHOOK_CHANNEL, _TIMEOUT_SECONDS)
        assert config.langgraph
        config.environment.require("run_webhooks")
        enter_project(config)
        self._config, self._server = config, server
        self._headers = webhooks.headers_of(config.langgraph.webhooks)

    async def _send(self, delivery: Delivery) -> Failure | None:
        message_id, run_id = delivery.message_id, delivery.recipient
        if (found := await run_on(self._server.loop, self._address_and_body(run_id))) is None:
            return None
        address, body = found
        try:
            webhooks.check_address(self._config, address)  # The config may have changed since.
        except InvalidInput as refusal:
            self._log_for(delivery).warning(self.gave_up, cause=str(refusal))
            return None
        own = {"content-type": "application/json", "webhook-id": message_id}
        return await self._post(address, body, own | self._headers)

    async def _address_and_body(self, run_id: str) -> tuple[str, bytes] | None:
        from holdover.agent_server.webhook_body import address_and_body  # It imports FastAPI.

        return await address_and_body(self._server.api, run_id)
