"""The command that sends a signal to a job."""

from typing import Annotated

import typer

from holdover.producers.client.operation_ids import keyed
from holdover.producers.submit import operators_client
from holdover.producers.terminal.job_input import read_json
from holdover.producers.terminal.operations import print_change
from holdover.producers.terminal.options import (
    ConfigOption,
    JsonOption,
    OperationArgument,
    UserOption,
)
from holdover.producers.terminal.output import print_json
from holdover.producers.terminal.unserved import warn_if_no_worker


def signal(
    operation_id: OperationArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name that the job waits for.")],
    data_json: Annotated[
        str | None,
        typer.Option("--data", metavar="JSON", help="Any JSON value, @FILE, or - for stdin."),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(
            "--id", metavar="KEY", help="An idempotency key: a second signal with it is ignored."
        ),
    ] = None,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Send a signal to a job. It is kept until the job waits for that name."""
    with operators_client(config) as client, keyed(key, "--id ") as key:
        data = None if data_json is None else read_json("signal's data", data_json)
        operation = client.signal(operation_id, name, data, key=key, user=user)
        warn_if_no_worker(client, operation)
    if as_json:
        print_json(operation)
    else:
        print_change("Sent. ", operation)
