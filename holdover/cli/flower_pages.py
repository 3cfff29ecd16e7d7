"""The pages that stand in for those of Flower that would be errors."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from flower.views.broker import BrokerView
from flower.views.workers import WorkerView

from holdover.broker.publisher import Publisher
from holdover.broker.settings import queue_name
from holdover.config import Config
from holdover.ledger import queues


def own_pages(config: Config, prefix: str) -> list[tuple[str, type, dict[str, Any]]]:
    pages: list[tuple[str, type, dict[str, Any]]] = [(f"{prefix}/worker/(.+)", _WorkerView, {})]
    if config.broker is None:
        pages.append((f"{prefix}/broker", _EmbeddedBrokerView, {"queues": _EmbeddedQueues(config)}))
    return pages


class _WorkerView(WorkerView):  # type: ignore[misc]
    """Flower asks the worker itself for this page. For a dead one, show its attempts."""

    def write_error(self, status_code: int, **details: Any) -> None:
        if status_code == 404:
            self.redirect(f"{self.reverse_url('tasks')}?{urlencode({'worker': self.path_args[0]})}")
        else:
            super().write_error(status_code, **details)


class _EmbeddedQueues:
    def __init__(self, config: Config) -> None:
        self._config, self._publisher = config, Publisher(config)

    async def queues(self, names: Sequence[str]) -> list[dict[str, Any]]:
        return [
            {"name": queue_name(self._config, queue), "messages": self._publisher.length(queue)}
            for queue in queues.served_by(self._config.agents)
        ]


class _EmbeddedBrokerView(BrokerView):  # type: ignore[misc]
    """Flower's own page is an error for any broker but RabbitMQ and Redis."""

    def initialize(self, queues: _EmbeddedQueues) -> None:
        self._queues = queues

    def get_broker(self) -> _EmbeddedQueues:
        return self._queues
