"""Submits a job. `python producers/submit.py` and `holdover submit` are the same command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from holdover.config import load_config
from holdover.errors import InvalidInput
from holdover.input_checks import parse_json
from holdover.labels import Labels, parsed
from holdover.moments import typed_here
from holdover.producers.client import Client
from holdover.producers.client.families import until_ended_or_asked
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.producers.client.operation_ids import identified
from holdover.producers.jobs.sources import STDIN, read_text
from holdover.producers.terminal.following import follow
from holdover.producers.terminal.hints import command_line
from holdover.producers.terminal.operations import print_outcome
from holdover.producers.terminal.options import ConfigOption, JsonOption, UserOption
from holdover.producers.terminal.output import Styled, print_json, say, say_labelled, styled_status
from holdover.producers.terminal.program import new_program, run_program
from holdover.producers.terminal.prompts import is_interactive
from holdover.producers.terminal.text import local_time
from holdover.producers.terminal.unserved import warn_if_no_worker, warn_if_unserved
from holdover.records import OPERATOR, Operation, Status

# 1 is a refusal, and 2 a mistake in the command line.
EXIT_CODES = {
    Status.COMPLETED: 0,
    Status.WAITING: 3,
    Status.SUSPENDED: 3,  # Only if a descendant asks.
    Status.FAILED: 4,
    Status.CANCELLED: 5,
    Status.EXPIRED: 6,
}


AgentArgument = Annotated[str, typer.Argument(metavar="AGENT", help="An agent of the config.")]
PromptArgument = Annotated[
    str | None, typer.Argument(metavar="PROMPT", help="What to tell the agent, or - to read stdin.")
]
InputOption = Annotated[
    str | None,
    typer.Option(
        "--input", metavar="JSON", help="The graph's input instead: JSON, @FILE, or - for stdin."
    ),
]
WaitOption = Annotated[
    bool,
    typer.Option(
        "--wait",
        help="Wait for the job, and on a terminal show its reply and put its questions. Exits 0 if "
        "it completed, 3 if it or a descendant waits for input, 4 if it failed, 5 if cancelled "
        "and 6 if expired.",
    ),
]


def submit(
    agent: Annotated[
        str | None, typer.Argument(metavar="AGENT", help="An agent of the config.")
    ] = None,
    prompt: PromptArgument = None,
    input_json: InputOption = None,
    operation_id: Annotated[
        str | None,
        typer.Option("--id", metavar="ID", help="The same ID and input give the same operation."),
    ] = None,
    thread: Annotated[
        str | None, typer.Option("--thread", metavar="THREAD", help="Go on with this conversation.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Cancel the thread's unfinished operations.")
    ] = False,
    context_json: Annotated[
        str | None,
        typer.Option("--context", metavar="JSON", help="The run's context: JSON or @FILE."),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option("--at", metavar="WHEN", help="Start no sooner: 2027-01-31T09:00, or 10m."),
    ] = None,
    deadline: Annotated[
        str | None,
        typer.Option(
            "--deadline", metavar="WHEN", help="Expire if unfinished by then: a time, or 2h."
        ),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(
            "--file", metavar="FILE", help="Many jobs instead: CSV or JSON Lines, or - for stdin."
        ),
    ] = None,
    wait: WaitOption = False,
    stream: Annotated[
        bool,
        typer.Option(
            "--stream", help="Store the job's tokens as they come, for a reader to follow."
        ),
    ] = False,
    label: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="NAME=VALUE", help="Mark the job. May be repeated."),
    ] = None,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Queue a job for an agent, or a file of jobs."""
    timing: dict[str, Any] = {
        "at": typed_here("start", at),
        "deadline": typed_here("deadline", deadline),
    }
    labels = parsed(label)
    if file is not None:
        of_one_job = (agent, prompt, input_json, operation_id, thread, context_json, user)
        if replace or wait or stream or any(each is not None for each in of_one_job):
            raise typer.BadParameter(
                "--file goes only with --at, --deadline, --label, --json and --config. "
                "Its columns say the rest."
            )
        with operators_client(config) as client:
            _submit_file(client, file, labels, timing, as_json)
        return
    if agent is None:
        raise typer.BadParameter("Give an AGENT, or --file.")
    with operators_client(config) as client, identified(operation_id, "--id ") as operation_id:
        client.config.check_agent(agent)  # Before stdin is waited for.
        prompt, state = read_job(prompt, input_json)
        operation = client.submit(
            agent,
            prompt,
            input=state,
            operation_id=operation_id,
            user=user,
            thread=thread,
            context=None if context_json is None else read_object("context", context_json),
            replace=replace,
            labels=labels,
            stream=stream or (wait and is_interactive()),
            **timing,
        )
        report(client, operation, user, wait=wait, as_json=as_json)


def operators_client(config: Path | None) -> Client:
    """Whoever has the command is an operator, also where they submit for a user."""
    return Client(LedgerBackend(load_config(config), by=OPERATOR))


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


def _submit_file(
    client: Client, path: str, labels: Labels, timing: dict[str, Any], as_json: bool
) -> None:
    from holdover.producers.terminal.submit_file import submit_file  # Rich is slow to load.

    submitted, agents = submit_file(client, path, labels, **timing)
    if submitted.new:
        warn_if_unserved(client, agents, "the jobs wait")
    if as_json:
        print_json(submitted)
    else:
        say_labelled("Submitted", f"{submitted.new:,} new, {submitted.existing:,} already there")


def read_job(
    prompt: str | None, input_json: str | None
) -> tuple[str | None, dict[str, Any] | None]:
    if (prompt is None) == (input_json is None):
        raise typer.BadParameter("Give either a PROMPT or --input.")
    if input_json is not None:
        return None, read_object("input", input_json)
    return read_text("prompt", STDIN) if prompt == STDIN else prompt, None


def read_json(what: str, given: str) -> Any:
    if given == STDIN or given.startswith("@"):
        given = read_text(what, given.removeprefix("@"))
    return parse_json(what, given)


def read_object(what: str, given: str) -> dict[str, Any]:
    if not isinstance(value := read_json(what, given), dict):
        example = '{"messages": [...]}' if what == "input" else '{"region": "eu"}'
        raise InvalidInput(f"The {what} must be a JSON object, such as {example}.")
    return value


def _wait(client: Client, operation_id: str, user: str | None) -> Operation:
    try:
        if is_interactive():
            return follow(client, operation_id, user)
        return until_ended_or_asked(client, operation_id, user)
    except KeyboardInterrupt:
        status = command_line(client.config, "status", operation_id, user=user)
        say(err=True)
        say(f"The job goes on without this terminal. See it with: {status}", err=True)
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


if __name__ == "__main__":
    program = new_program()
    program.command()(submit)
    run_program(program)
