"""Serves Flower on Holdover's broker, in this process."""

import asyncio
import errno
import logging
import signal
from collections.abc import Callable, Sequence

from flower.app import Flower
from flower.urls import settings
from tornado.ioloop import IOLoop
from tornado.options import options

from holdover.broker.settings import celery_app
from holdover.cli.flower.options import apply_options
from holdover.cli.flower.pages import own_pages
from holdover.config import Config
from holdover.errors import ConfigError


def serve(config: Config, words: Sequence[str], announce: Callable[[str], None]) -> None:
    """`announce` is told the address once Flower listens on it."""
    apply_options(words)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    flower = Flower(capp=celery_app(config), options=options, io_loop=IOLoop.current(), **settings)
    prefix = f"/{options.url_prefix.strip('/')}" if options.url_prefix else ""
    flower.add_handlers(".*", own_pages(config, prefix))
    # It warns several times whenever no worker replies, as before the first has started.
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)
    port = _listen(flower)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, flower.stop)
    scheme = "https" if flower.ssl_options else "http"
    host = f"[{options.address}]" if ":" in options.address else options.address or "localhost"
    announce(options.unix_socket or f"{scheme}://{host}:{port}{prefix}")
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
