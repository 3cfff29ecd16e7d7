"""The commands that read what a job did, and run it again from the middle."""

from typing import Annotated

import typer

from holdover.producers.client import Client
from holdover.producers.client.operation_ids import identified
from holdover.producers.terminal.hints import quoted
from holdover.producers.terminal.job_input import read_object
from holdover.producers.terminal.options import (
    ConfigOption,
    JsonOption,
    OperationArgument,
    UserOption,
)
from holdover.producers.terminal.output import print_json, say
from holdover.producers.terminal.prompts import is_interactive
from holdover.producers.terminal.reporting import WaitOption, report
from holdover.producers.terminal.transcripts import print_entries


def transcript(
    operation_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="The operation's ID.")
    ] = None,
    thread: Annotated[
        str | None,
        typer.Option("--thread", metavar="THREAD", help="Show this thread's whole conversation."),
    ] = None,
    state: Annotated[
        int | None,
        typer.Option("--state", metavar="STEP", help="Print the graph's state after this step."),
    ] = None,
    entry: Annotated[
        str | None, typer.Option("--entry", metavar="ENTRY", help="Show only this entry, in full.")
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Do not shorten long values.")] = False,
    after: Annotated[
        str | None,
        typer.Option("--after", metavar="ENTRY", help="Show only the entries after this one."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option("--limit", metavar="N", help="Show at most this many entries.")
    ] = None,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what a job did: its input, the model's words, and each call with its result."""
    if (operation_id is None) == (thread is None):
        raise typer.BadParameter("Give either an ID or --thread.")
    with Client(config) as client:
        if state is not None:
            if operation_id is None:
                raise typer.BadParameter(
                    "--state needs an ID, because each operation has its own steps."
                )
            print_json(client.state(operation_id, state, user=user))
            return
        if entry is None:
            entries = client.transcript(
                operation_id, thread=thread, after=after, limit=limit, whole=whole, user=user
            )
        else:
            entries = [client.entry(entry, user=user)]
    if as_json:
        print_json(list(entries) if entry is None else entries[0])
        return
    print_entries(entries)
    if entry is None and len(entries) == limit:
        say(f"For the next entries, add: --after {quoted(entries[-1].entry_id)}", err=True)


def fork(
    operation_id: OperationArgument,
    before: Annotated[
        int,
        typer.Option(
            "--before", metavar="STEP", help="The first step to run again. 0 is the start."
        ),
    ] = 0,
    new_id: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="NEW",
            help="The fork's ID. Repeating the command with it makes no second fork.",
        ),
    ] = None,
    input_json: Annotated[
        str | None,
        typer.Option("--input", metavar="JSON", help="New input for that step: JSON or @FILE."),
    ] = None,
    context_json: Annotated[
        str | None,
        typer.Option("--context", metavar="JSON", help="Keys to change in the run's context."),
    ] = None,
    fresh_reads: Annotated[
        bool, typer.Option("--fresh-reads", help="Send read-only calls again.")
    ] = False,
    wait: WaitOption = False,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Run a job again from one of its steps, with today's code. Asks before repeating effects."""
    with Client(config) as client, identified(new_id, "--id ") as new_id:
        operation = client.fork(
            operation_id,
            before=before,
            new_id=new_id,
            input=None if input_json is None else read_object("input", input_json),
            context=None if context_json is None else read_object("context", context_json),
            fresh_reads=fresh_reads,
            stream=(wait and is_interactive()) or None,
            user=user,
        )
        report(client, operation, user, wait=wait, as_json=as_json)
