"""The commands that stop an operation, or start it again."""

from holdover.producers.client import Client
from holdover.producers.terminal.operations import print_change, print_outcome
from holdover.producers.terminal.options import (
    ConfigOption,
    JsonOption,
    OperationArgument,
    UserOption,
)
from holdover.producers.terminal.output import print_json
from holdover.producers.terminal.unserved import warn_if_no_worker
from holdover.records import Operation


def cancel(
    operation_id: OperationArgument,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Cancel an unfinished operation."""
    with Client(config) as client:
        _show(client, client.cancel(operation_id, user=user), user, as_json)


def retry(
    operation_id: OperationArgument,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Queue a failed or expired operation again, from its last checkpoint."""
    with Client(config) as client:
        operation = client.retry(operation_id, user=user)
        warn_if_no_worker(client, operation)
        _show(client, operation, user, as_json)


def _show(client: Client, operation: Operation, user: str | None, as_json: bool) -> None:
    if as_json:
        print_json(operation)
    else:
        print_change("", operation)
        print_outcome(client.config, operation, user)
