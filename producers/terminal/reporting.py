"""Shows an operation that `submit` or `fork` has queued, and waits for it with `--wait`."""

from typing import Annotated

import typer

from holdover.producers.client import Client
from holdover.producers.client.families import until_ended_or_asked
from holdover.producers.terminal.following import follow
from holdover.producers.terminal.hints import command_line
from holdover.producers.terminal.operations import print_outcome
from holdover.producers.terminal.output import Styled, print_json, say, say_labelled, styled_status
from holdover.producers.terminal.prompts import is_interactive
from holdover.producers.terminal.text import local_time
from holdover.producers.terminal.unserved import warn_if_no_worker
from holdover.records import Operation, Status

# The exit codes of `--wait`. Code 1 is a refusal, and 2 a mistake in the command line.
EXIT_CODES = {
    Status.COMPLETED: 0,
    Status.WAITING: 3,
    Status.SUSPENDED: 3,  # The wait ends here only if a descendant asks.
    Status.FAILED: 4,
    Status.CANCELLED: 5,
    Status.EXPIRED: 6,
}
WaitOption = Annotated[
    bool,
    typer.Option(
        "--wait",
        help="Wait for the job, and on a terminal show its reply and ask its questions. Exits 0 if "
        "it completed, 3 if it or a descendant waits for input, 4 if it failed, 5 if cancelled "
        "and 6 if expired.",
    ),
]


def report(
    client: Client, operation: Operation, user: str | None, *, wait: bool, as_json: bool
) -> None:
    """Show an operation that has just been queued, or else wait and show how it went."""
    warn_if_no_worker(client, operation)
    if wait:
        operation = _wait(client, operation.operation_id, user)
    if as_json:
        print_json(operation)
    else:
        _print_summary(client, operation, user)
    if wait:
        raise typer.Exit(EXIT_CODES[operation.status])


def _wait(client: Client, operation_id: str, user: str | None) -> Operation:
    try:
        if is_interactive():
            return follow(client, operation_id, user)
        return until_ended_or_asked(client, operation_id, user)
    except KeyboardInterrupt:
        status = command_line(client.config, "status", operation_id, user=user)
        say(err=True)
        say(f"The job continues without this terminal. See it with: {status}", err=True)
        raise


def _print_summary(client: Client, operation: Operation, user: str | None) -> None:
    say_labelled("Operation", Styled(operation.operation_id, bold=True))
    say_labelled("Status", styled_status(operation.status))
    print_outcome(client.config, operation, user)
    if operation.start_at and not operation.attempts:
        say_labelled("Starts", local_time(operation.start_at))
    if not (operation.status.settled or operation.questions):
        watch = command_line(client.config, "watch", operation.operation_id, user=user)
        say_labelled("Follow", watch)
