"""`holdover serve`."""

import socket
from typing import TYPE_CHECKING, Annotated

import typer

from holdover.cli.addresses import LOOPBACK, port_option
from holdover.cli.monitoring import MonitoringAddressOption, MonitoringPortOption, with_monitoring
from holdover.config import load_config
from holdover.config.folders import make_state_folder
from holdover.config.schema import AGENT_SERVER_PORT, INBOX_PORT, PORT_FILE
from holdover.errors import HoldoverError
from holdover.producers.terminal.options import ConfigOption
from holdover.producers.terminal.output import say
from holdover.telemetry.log import log

if TYPE_CHECKING:
    from starlette.types import ASGIApp

# `holdover up` reads the address from the line that begins with these words.
READY = "The inbox and the API are at "


def serve(
    port: Annotated[
        int | None,
        port_option(
            "--port",
            f"The port to listen on. Default: {INBOX_PORT} ({AGENT_SERVER_PORT} with a "
            "langgraph.json). 0 picks a free port.",
        ),
    ] = None,
    address: Annotated[
        str, typer.Option("--address", metavar="ADDRESS", help="The address to listen on.")
    ] = LOOPBACK,
    monitoring_port: MonitoringPortOption = None,
    monitoring_address: MonitoringAddressOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the HTTP API and the inbox."""
    settings = with_monitoring(load_config(config), monitoring_port, monitoring_address)
    port = settings.default_port if port is None else port
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise HoldoverError(
            f"Cannot listen on {address}, port {port}: {error.strerror}. Choose another --port."
        ) from None
    # Connections inherit this option. Without it, a response's body waits 40 ms for its headers to
    # be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if settings.public_url is None:  # Other processes read the port to make links to the inbox.
        (make_state_folder(settings) / PORT_FILE).write_text(str(listener.getsockname()[1]))

    from holdover.producers.web.app import create_app
    from holdover.producers.web.server import WebServer
    from holdover.telemetry.log_format import configure_logs

    configure_logs(settings)
    web = create_app(settings)
    app: ASGIApp = web
    if settings.langgraph:
        from holdover.agent_server.front import Front  # This imports LangChain.

        app = front = Front(web)
        for notice in front.notices():
            log.warning(notice)
    server = WebServer(web.state.site, app)
    announce = log.info if settings.monitoring.log_format == "json" else say
    announce(f"{READY}{settings.public_address}")
    server.run([listener])
