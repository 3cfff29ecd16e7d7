"""Where the commands listen by default, and the option that chooses another port."""

from typing import Any

import typer

LOOPBACK = "127.0.0.1"
FLOWER_PORT = 5555


def port_option(name: str, help: str) -> Any:
    return typer.Option(name, metavar="PORT", min=0, max=65535, help=help)
