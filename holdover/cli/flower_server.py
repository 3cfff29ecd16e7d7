"""Serves Flower on Holdover's broker, in this process."""

import asyncio
import errno
import signal
from collections.abc import Sequence
from typing import Any

from flower.app import Flower
from flower.urls import settings
from flower.views.broker import BrokerView
from tornado.ioloop import IOLoop
from tornado.options import options

from holdover.broker.publisher import Publisher
from holdover.broker.settings import QUEUES, celery_app, queue_name
from holdover.cli.flower import READY
from holdover.cli.flower_options import apply_options
from holdover.config import Config
from holdover.errors import ConfigError
from holdover.terminal.output import say


class _EmbeddedQueues:
    def __init__(self, config: Config) -> None:
        self._config, self._publisher = config, Publisher(config)

    async def queues(self, names: Sequence[str]) -> list[dict[str, Any]]:
        return [
            {"name": queue_name(self._config, queue), "messages": self._publisher.length(queue)}
            for queue in QUEUES
        ]


class _EmbeddedBrokerView(BrokerView):  # type: ignore[misc]
    """Flower's own page is an error for any broker but RabbitMQ and Redis."""

    def initialize(self, queues: _EmbeddedQueues) -> None:
        self._queues = queues

    def get_broker(self) -> _EmbeddedQueues:
        return self._queues


def serve(config: Config, words: Sequence[str]) -> None:
    apply_options(words)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    flower = Flower(capp=celery_app(config), options=options, io_loop=IOLoop.current(), **settings)
    prefix = f"/{options.url_prefix.strip('/')}" if options.url_prefix else ""
    if config.broker is None:
        page = (f"{prefix}/broker", _EmbeddedBrokerView, {"queues": _EmbeddedQueues(config)})
        flower.add_handlers(".*", [page])
    port = _listen(flower)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, flower.stop)
    scheme = "https" if flower.ssl_options else "http"
    host = f"[{options.address}]" if ":" in options.address else options.address or "localhost"
    say(READY, options.unix_socket or f"{scheme}://{host}:{port}{prefix}")
    flower.start()


def _listen(flower: Flower) -> int | None:
    try:
        port: int | None = flower.start_http_server()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(
                f"Port {options.port} on {options.address} is in use, perhaps by another Flower. "
                "Choose another with --port, or any free one with --port 0."
            ) from None
        where = options.unix_socket or f"port {options.port} of {options.address}"
        raise ConfigError(
            f"Flower cannot listen on {where}: {error.strerror}. Check --address and --port."
        ) from None
    except ValueError as error:  # Tornado's word for a certificate that is not there.
        raise ConfigError(f"Flower cannot listen: {error}. Check its options.") from None
    return port
