"""The command that writes many operations' results to a file."""

import sys
from typing import Annotated

import typer

from holdover.labels import parsed
from holdover.producers import exports
from holdover.producers.client import Client
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.producers.client.sync_client import selection_of
from holdover.producers.exports import Format
from holdover.producers.terminal.options import (
    AgentOption,
    ConfigOption,
    LabelOption,
    StatusOption,
    ThreadOption,
    UserOption,
)
from holdover.producers.terminal.output import say


def export(
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The output's format.")
    ] = Format.CSV,
    label: LabelOption = None,
    status: StatusOption = None,
    agent: AgentOption = None,
    thread: ThreadOption = None,
    user: UserOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    config: ConfigOption = None,
) -> None:
    """Print operations with their results and labels, oldest first, as CSV or JSON Lines."""
    with Client(config) as client:
        assert isinstance(client.backend, LedgerBackend)
        selected = client.backend.export(selection_of(parsed(label), status, agent, thread, user))
        for line in exports.lines(selected, Format.JSONL if as_json else form):
            if sys.stdout.isatty():
                say(line.rstrip("\r\n"))
            else:
                sys.stdout.buffer.write(line.encode())
    sys.stdout.flush()
    if not selected.numbers:
        say("No operation matches.", err=True)
