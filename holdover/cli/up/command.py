"""The command that runs a whole deployment on this machine."""

import socket
from typing import Annotated

import typer

from holdover.cli.addresses import FLOWER_PORT, LOOPBACK, port_option
from holdover.cli.up.supervisor import Supervisor
from holdover.config import load_config
from holdover.config.schema import AGENT_SERVER_PORT, INBOX_PORT
from holdover.producers.terminal.options import ConfigOption
from holdover.producers.terminal.output import Styled, say


def up(
    workers: Annotated[
        int, typer.Option("--workers", metavar="N", min=1, help="How many workers to run.")
    ] = 2,
    port: Annotated[
        int | None,
        port_option(
            "--port",
            f"Flower's port. Default: {FLOWER_PORT}, or a free port if that is in use.",
        ),
    ] = None,
    inbox_port: Annotated[
        int | None,
        port_option(
            "--inbox-port",
            f"The port of the inbox and the API. Default: {INBOX_PORT} ({AGENT_SERVER_PORT} with "
            "a langgraph.json), or a free port if that is in use.",
        ),
    ] = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart the workers when code or config is saved.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Run two workers, the inbox and Flower, until Ctrl-C."""
    settings = load_config(config)
    port = _free_port(FLOWER_PORT) if port is None else port
    if inbox_port is None:
        inbox_port = _free_port(usual := settings.default_port)
        if settings.langgraph and inbox_port != usual:
            words = f"Another program has port {usual}, so clients will not find Holdover there."
            say(Styled(f"{words} Is `langgraph dev` still running?", "yellow"))
    if reload:
        from holdover.cli.up.reloader import Reloader

        # The ports are chosen now, so that Flower and the inbox keep them when they restart.
        Reloader(port or _free_port(0), inbox_port or _free_port(0)).run(settings, workers)
    else:
        Supervisor(port, inbox_port).run(settings, workers)


def _free_port(preferred: int) -> int:
    try:
        listener = socket.create_server((LOOPBACK, preferred))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    with listener:
        return int(listener.getsockname()[1])
