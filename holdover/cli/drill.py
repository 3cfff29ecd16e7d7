"""`holdover drill`."""

from typing import Annotated, Any

import typer

from holdover.config import Config, load_config
from holdover.errors import HoldoverError, InvalidInput
from holdover.input_checks import check_name, parse_json
from holdover.producers.jobs.checks import checked_job
from holdover.producers.terminal.job_input import (
    AgentArgument,
    InputOption,
    PromptArgument,
    read_job,
)
from holdover.producers.terminal.options import ConfigOption, JsonOption, UserOption
from holdover.producers.terminal.output import print_json, say
from holdover.producers.terminal.prompts import is_interactive


def drill(
    agent: AgentArgument,
    prompt: PromptArgument = None,
    input_json: InputOption = None,
    tool: Annotated[
        str | None,
        typer.Option(
            metavar="SERVER__TOOL",
            help="The tool to kill the worker at. Default: the first that has effects.",
        ),
    ] = None,
    answers: Annotated[
        list[str] | None,
        typer.Option(
            "--answer",
            metavar="FIELD=VALUE",
            help="A field for answering the job's forms. May be repeated.",
        ),
    ] = None,
    signals: Annotated[
        list[str] | None,
        typer.Option(
            "--signal",
            metavar="NAME=JSON",
            help="A signal to send when the job waits for it. May be repeated.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Run a job several times, killing its worker at different moments. Calls real tools."""
    from holdover.drill.report import print_report
    from holdover.drill.series import run_drill
    from holdover.drill.trial import Job

    settings = load_config(config)
    settings.check_agent(agent)
    prompt, state = read_job(prompt, input_json)
    checked_job(settings, agent, prompt, input=state, operation_id="drill", user=user)
    job = Job(agent, prompt, state, user, _read_signals(signals or []))
    if not yes:
        _ask_first(settings, agent)
    trials = run_drill(settings, job, tool, answers or [])
    (print_json if as_json else print_report)(trials)
    if faults := [f"{trial.boundary}: {fault}" for trial in trials for fault in trial.faults]:
        raise HoldoverError(" ".join(faults))
    if errors := [trial.error for trial in trials if trial.error]:
        raise HoldoverError(f"The job failed, so the drill stopped. {errors[0]}")
    only_waits = not tool and any(trial.waited for trial in trials)
    if not (only_waits or any(trial.killed for trial in trials[:3])):
        called = sorted({call.tool for trial in trials for call in trial.calls})
        raise HoldoverError(
            f"The job never called {tool or 'a tool with effects'}, so no call was put to the "
            f"test. It called: {', '.join(called) or 'nothing'}. Change the prompt, or --tool."
        )


def _read_signals(words: list[str]) -> dict[str, list[Any]]:
    signals: dict[str, list[Any]] = {}
    for word in words:
        name, has_data, data = word.partition("=")
        if not has_data:
            raise InvalidInput("Write --signal as NAME=JSON, such as reply={} for no data.")
        check_name("signal's name", name)
        signals.setdefault(name, []).append(parse_json("signal's data", data))
    return signals


def _ask_first(config: Config, agent: str) -> None:
    servers = ", ".join(config.agents[agent].servers) or "none"
    warning = (
        f"The drill runs this job five times, or eight if it waits, with its real model, tools "
        f"(servers: {servers}) and children, and accepts their approvals. "
        "Each run can have real effects."
    )
    if not is_interactive():
        raise HoldoverError(f"{warning} To go ahead, add --yes.")
    say(warning, err=True)
    typer.confirm("Go ahead?", abort=True, err=True)
