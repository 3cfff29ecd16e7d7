"""The arguments that give a job its prompt, input or data, and the functions that read them."""

from typing import Annotated, Any

import typer

from holdover.errors import InvalidInput
from holdover.input_checks import parse_json
from holdover.producers.jobs.sources import STDIN, read_text

AgentArgument = Annotated[
    str, typer.Argument(metavar="AGENT", help="The agent's name in the config.")
]
PromptArgument = Annotated[
    str | None, typer.Argument(metavar="PROMPT", help="What to tell the agent, or - to read stdin.")
]
InputOption = Annotated[
    str | None,
    typer.Option(
        "--input",
        metavar="JSON",
        help="The graph's input, in place of a prompt: JSON, @FILE, or - for stdin.",
    ),
]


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
