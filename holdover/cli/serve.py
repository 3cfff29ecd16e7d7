"""`holdover serve`."""

import socket
from typing import Annotated

import typer

from holdover.cli.addresses import LOOPBACK
from holdover.cli.monitoring import MonitoringAddressOption, MonitoringPortOption, with_monitoring
from holdover.config import load_config
from holdover.config.folders import make_state_folder
from holdover.config.schema import INBOX_PORT, PORT_FILE
from holdover.errors import HoldoverError
from holdover.producers.terminal.options import ConfigOption
from holdover.producers.terminal.output import say
from holdover.telemetry.log import log

# `holdover up` reads the address from the line that begins so.
READY = "The inbox and the API are at "


def serve(
    port: Annotated[
        int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="With 0, any free one.")
    ] = INBOX_PORT,
    address: Annotated[
        str, typer.Option("--address", metavar="ADDRESS", help="Where to listen.")
    ] = LOOPBACK,
    monitoring_port: MonitoringPortOption = None,
    monitoring_address: MonitoringAddressOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the HTTP API and the inbox."""
    settings = with_monitoring(load_config(config), monitoring_port, monitoring_address)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise HoldoverError(
            f"Cannot listen on {address}, port {port}: {error.strerror}. Choose another --port."
        ) from None
    if settings.public_url is None:  # For the links that other processes make.
        (make_state_folder(settings) / PORT_FILE).write_text(str(listener.getsockname()[1]))

    from holdover.producers.web.server import WebServer
    from holdover.telemetry.log_format import configure_logs

    configure_logs(settings)
    server = WebServer(settings)
    announce = log.info if settings.monitoring.log_format == "json" else say
    announce(f"{READY}{settings.public_address}")
    server.run([listener])
