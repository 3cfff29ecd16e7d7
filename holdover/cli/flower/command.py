"""The command that runs Flower."""

from typing import Annotated

import typer

from holdover.cli.addresses import FLOWER_PORT, LOOPBACK, port_option
from holdover.config import load_config
from holdover.producers.terminal.options import ConfigOption
from holdover.producers.terminal.output import say

# `holdover up` reads the address from the line that begins with these words.
READY = "Flower is at "


def flower(
    flower_options: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="-- OPTION",
            help="Flower's own options, such as --basic-auth=USER:PASSWORD.",
        ),
    ] = None,
    port: Annotated[
        int | None,
        port_option(
            "--port",
            f"The port to listen on. Default: {FLOWER_PORT}. 0 picks a free port.",
        ),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(
            "--address",
            metavar="ADDRESS",
            help=f"The address to listen on. Default: {LOOPBACK}. Any but loopback needs a login.",
        ),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Run Flower, the web page that shows workers and attempts."""
    settings = load_config(config)
    given = {"port": port, "address": address}
    own = [f"--{name}={value}" for name, value in given.items() if value is not None]

    from holdover.cli.flower.server import serve

    serve(settings, [*own, *(flower_options or [])], _announce)


def _announce(address: str, why_no_controls: str | None) -> None:
    if why_no_controls:
        say(why_no_controls)
    say(READY, address)
