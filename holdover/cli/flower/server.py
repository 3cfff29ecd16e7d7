"""Serves Flower on Holdover's broker, in this process."""

import asyncio
import errno
import logging
import signal
from collections.abc import Callable, Iterator, Sequence

from flower.app import Flower
from flower.urls import settings
from tornado.httputil import HTTPHeaders
from tornado.ioloop import IOLoop
from tornado.options import options
from tornado.web import OutputTransform

from holdover.broker.settings import celery_app
from holdover.cli.flower.controls import own_controls
from holdover.cli.flower.ledger import Ledger
from holdover.cli.flower.options import Access, apply_options
from holdover.cli.flower.pages import own_pages
from holdover.cli.flower.templates import edited_templates
from holdover.cli.flower.tracker import Tracker
from holdover.config import Config
from holdover.errors import ConfigError


def serve(
    config: Config, words: Sequence[str], announce: Callable[[str, str | None], None]
) -> None:
    """Runs Flower. Once it listens, `announce` gets its address and any reason for no controls."""
    access = apply_options(words)
    # Alembic logs each step if Flower is first to open a new project's ledger.
    logging.getLogger("alembic").setLevel(logging.WARNING)
    ledger = Ledger(config)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    settings.update(
        access=access,
        notices=lambda: _notices(access, ledger),
        template_loader=edited_templates(settings["template_path"]),
    )
    flower = Flower(capp=celery_app(config), options=options, io_loop=IOLoop.current(), **settings)
    prefix = f"/{options.url_prefix.strip('/')}" if options.url_prefix else ""
    routes = [*own_controls(access, ledger), *own_pages(config, ledger)]
    flower.add_handlers(".*", [(prefix + path, *rest) for path, *rest in routes])
    flower.add_transform(_NoFraming)
    loop.call_soon(Tracker(flower.events, ledger).start)
    # The inspector warns several times whenever no worker replies, as before the first starts.
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)
    port = _listen(flower)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, flower.stop)
    scheme = "https" if flower.ssl_options else "http"
    host = f"[{options.address}]" if ":" in options.address else options.address or "localhost"
    announce(options.unix_socket or f"{scheme}://{host}:{port}{prefix}", access.why_no_controls)
    flower.start()


def _notices(access: Access, ledger: Ledger) -> Iterator[str]:
    if access.why_no_controls:
        yield access.why_no_controls
    if ledger.is_failing:
        yield "Flower cannot read the ledger, so it shows only what workers report. See its log."


class _NoFraming(OutputTransform):
    """Forbids framing, by which another site could trick a user into clicking a control."""

    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers["Content-Security-Policy"] = "frame-ancestors 'self'"
        return status_code, headers, chunk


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
    except ValueError as error:  # Tornado raises this for a missing certificate.
        raise ConfigError(f"Flower cannot listen: {error}. Check its options.") from None
    return port
