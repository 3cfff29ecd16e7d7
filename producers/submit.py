"""Submits a job. `python producers/submit.py` and `holdover submit` are the same command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from holdover.config import load_config
from holdover.labels import Labels, parsed
from holdover.moments import typed_here
from holdover.producers.client import Client
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.producers.client.operation_ids import identified
from holdover.producers.terminal.job_input import InputOption, PromptArgument, read_job, read_object
from holdover.producers.terminal.options import ConfigOption, JsonOption, UserOption
from holdover.producers.terminal.output import print_json, say_labelled
from holdover.producers.terminal.program import new_program, run_program
from holdover.producers.terminal.prompts import is_interactive
from holdover.producers.terminal.reporting import WaitOption, report
from holdover.producers.terminal.unserved import warn_if_unserved
from holdover.records import OPERATOR


def submit(
    agent: Annotated[
        str | None, typer.Argument(metavar="AGENT", help="The agent's name in the config.")
    ] = None,
    prompt: PromptArgument = None,
    input_json: InputOption = None,
    operation_id: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="ID",
            help="The operation's ID. Repeating the command with it queues no second job.",
        ),
    ] = None,
    thread: Annotated[
        str | None, typer.Option("--thread", metavar="THREAD", help="Continue this conversation.")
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
        typer.Option(
            "--at",
            metavar="WHEN",
            help="Start at this time (2027-01-31T09:00) or after this span (10m).",
        ),
    ] = None,
    deadline: Annotated[
        str | None,
        typer.Option(
            "--deadline",
            metavar="WHEN",
            help="Expire the job if it is unfinished at this time, or after this span (2h).",
        ),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(
            "--file",
            metavar="FILE",
            help="Queue the jobs of a CSV or JSON Lines file, or - for stdin.",
        ),
    ] = None,
    wait: WaitOption = False,
    stream: Annotated[
        bool,
        typer.Option(
            "--stream", help="Store the job's tokens as they come, so that clients can stream them."
        ),
    ] = False,
    label: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="NAME=VALUE", help="Label the job. May be repeated."),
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
                "Set everything else in the file's columns."
            )
        with operators_client(config) as client:
            _submit_file(client, file, labels, timing, as_json)
        return
    if agent is None:
        raise typer.BadParameter("Give an AGENT, or --file.")
    with operators_client(config) as client, identified(operation_id, "--id ") as operation_id:
        # A mistyped agent must be refused before waiting for stdin.
        client.config.check_agent(agent)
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
    """A client whose requests are recorded as the operator's, even when it acts for a user."""
    return Client(LedgerBackend(load_config(config), by=OPERATOR))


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


if __name__ == "__main__":
    program = new_program()
    program.command()(submit)
    run_program(program)
