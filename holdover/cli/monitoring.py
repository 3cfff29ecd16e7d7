"""The options that `worker` and `serve` share."""

from typing import Annotated

import typer

from holdover.cli.addresses import port_option
from holdover.config import Config
from holdover.errors import InvalidInput

MonitoringPortOption = Annotated[
    int | None,
    port_option(
        "--monitoring-port",
        "Serve /health, /ready and /metrics on this port. 0 switches them off.",
    ),
]
MonitoringAddressOption = Annotated[
    str | None,
    typer.Option(
        "--monitoring-address",
        metavar="ADDRESS",
        help="The monitoring port's address. Default: 127.0.0.1.",
    ),
]


def with_monitoring(config: Config, port: int | None, address: str | None) -> Config:
    """Returns the config with its `[monitoring]` table overridden by the options."""
    config.environment.require("monitoring")
    given = config.monitoring
    chosen = {"port": given.port if port is None else port or None}
    if address and port is None and given.port is None:
        raise InvalidInput("--monitoring-address needs a --monitoring-port. Give both.")
    monitoring = given.model_copy(update=chosen | {"address": address or given.address})
    return config.model_copy(update={"monitoring": monitoring})
