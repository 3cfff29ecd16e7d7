"""`holdover serve`."""

import socket
from typing import Annotated

import typer

from holdover.cli.flower import LOOPBACK
from holdover.config import load_config
from holdover.config.folders import make_state_folder
from holdover.config.schema import DEFAULT_PORT, PORT_FILE
from holdover.errors import HoldoverError
from holdover.terminal.options import ConfigOption
from holdover.terminal.output import say

# `holdover up` reads the address from the line that begins so.
READY = "The inbox and the API are at "


def serve(
    port: Annotated[
        int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="With 0, any free one.")
    ] = DEFAULT_PORT,
    address: Annotated[
        str, typer.Option("--address", metavar="ADDRESS", help="Where to listen.")
    ] = LOOPBACK,
    config: ConfigOption = None,
) -> None:
    """Run the HTTP API and the inbox."""
    settings = load_config(config)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise HoldoverError(
            f"Cannot listen on {address}, port {port}: {error.strerror}. Choose another --port."
        ) from None
    if settings.public_url is None:  # For the links that other processes make.
        (make_state_folder(settings) / PORT_FILE).write_text(str(listener.getsockname()[1]))

    import uvicorn

    from holdover.producers.web.app import create_app

    app = create_app(settings)
    say(f"{READY}{settings.public_address}")
    # An access log would hold the secrets that login links and OAuth callbacks carry.
    options = uvicorn.Config(
        app, log_level="warning", access_log=False, server_header=False, timeout_graceful_shutdown=5
    )
    uvicorn.Server(options).run([listener])
