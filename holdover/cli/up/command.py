"""The command that runs a whole deployment on this machine."""

import contextlib
import itertools
import socket
from typing import Annotated

import typer

from holdover.cli.addresses import FLOWER_PORT, LOOPBACK
from holdover.cli.up.supervisor import Supervisor, living_workers
from holdover.config import load_config
from holdover.config.schema import INBOX_PORT
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.producers.client import Client
from holdover.producers.terminal.options import ConfigOption
from holdover.producers.terminal.output import say


def up(
    workers: Annotated[
        int, typer.Option("--workers", metavar="N", min=1, help="How many workers to run.")
    ] = 2,
    port: Annotated[
        int | None,
        typer.Option(
            "--port",
            metavar="PORT",
            min=0,
            max=65535,
            help=f"Flower's. Default: {FLOWER_PORT} or, if that is busy, any free one.",
        ),
    ] = None,
    inbox_port: Annotated[
        int | None,
        typer.Option(
            "--inbox-port",
            metavar="PORT",
            min=0,
            max=65535,
            help=f"The inbox's and the API's. Default: {INBOX_PORT} or any free one.",
        ),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Run two workers, the inbox and Flower, until Ctrl-C."""
    settings = load_config(config)
    with contextlib.closing(Database(settings)) as database:
        if schema.migrate(database):
            say(f"The ledger in {database.address} is now up to date.")
    inbox_port = _free_port(INBOX_PORT) if inbox_port is None else inbox_port
    with Client(settings) as client:
        names = _unused_names(client, workers)
        Supervisor(client).run(names, _free_port(FLOWER_PORT) if port is None else port, inbox_port)


def _unused_names(client: Client, count: int) -> list[str]:
    """Flower would take two workers of one name for one."""
    used = {name for name, _ in living_workers(client)}
    names = (f"worker-{number}" for number in itertools.count(1))
    return list(itertools.islice((name for name in names if name not in used), count))


def _free_port(preferred: int) -> int:
    try:
        listener = socket.create_server((LOOPBACK, preferred))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    with listener:
        return int(listener.getsockname()[1])
