"""The pages that stand in for those of Flower that would be errors or empty."""

import asyncio
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from flower.api.tasks import GetQueueLengths
from flower.views.broker import BrokerView
from flower.views.workers import WorkerView
from tornado.options import options

from holdover.broker.publisher import Publisher
from holdover.broker.settings import queue_name
from holdover.config import Config
from holdover.ledger import queues


def own_pages(config: Config, prefix: str) -> list[tuple[str, type, dict[str, Any]]]:
    pages: list[tuple[str, type, dict[str, Any]]] = [(f"{prefix}/worker/(.+)", _WorkerView, {})]
    if not options.broker_api:
        counted = {"queues": _Queues(config)}
        pages.append((f"{prefix}/broker", _BrokerView, counted))
        pages.append((f"{prefix}/api/queues/length", _QueueLengths, counted))
    return pages


class _WorkerView(WorkerView):  # type: ignore[misc]
    """Flower asks the worker itself for this page. For a dead one, show its attempts."""

    def write_error(self, status_code: int, **details: Any) -> None:
        if status_code == 404:
            self.redirect(f"{self.reverse_url('tasks')}?{urlencode({'worker': self.path_args[0]})}")
        else:
            super().write_error(status_code, **details)


class _Queues:
    def __init__(self, config: Config) -> None:
        self._config, self._publisher = config, Publisher(config)

    async def queues(self, names: Sequence[str]) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self._count)

    def _count(self) -> list[dict[str, Any]]:
        return [
            {"name": queue_name(self._config, queue), "messages": self._publisher.length(queue)}
            for queue in queues.served_by(self._config.agents)
        ]


class _Counting:
    """Flower cannot count on the embedded broker, nor on RabbitMQ without its management API."""

    def initialize(self, queues: _Queues) -> None:
        self._queues = queues

    def get_broker(self) -> _Queues:
        return self._queues


class _BrokerView(_Counting, BrokerView):  # type: ignore[misc]
    pass


class _QueueLengths(_Counting, GetQueueLengths):  # type: ignore[misc]
    pass
