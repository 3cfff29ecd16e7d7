"""The command that writes a new project."""

import os
from pathlib import Path
from typing import Annotated

import typer

from holdover.config import CONFIG_VARIABLE, FILE_NAME
from holdover.errors import ConfigError, Conflict
from holdover.producers.terminal.hints import quoted
from holdover.producers.terminal.options import JsonOption
from holdover.producers.terminal.output import Styled, print_json, say

TEMPLATE = Path(__file__).with_name("template")
FILES = {
    FILE_NAME: "the config",
    "agent.py": "an agent, on a scripted model that needs no API key",
    "server.py": "an MCP server with two tools, one of which needs approval",
}


def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write it.")] = Path(),
    as_json: JsonOption = False,
) -> None:
    """Write a small project that works at once, with no API key."""
    _write(folder)
    if as_json:
        print_json({"folder": str(folder.absolute()), "files": list(FILES)})
        return
    say(f"Wrote a project in {folder.absolute()}")
    for name, purpose in FILES.items():
        say(f"  {name:<15}", Styled(purpose, dim=True))
    go_there = "" if folder.resolve() == Path.cwd() else f"cd {quoted(str(folder))} && "
    say()
    say("Start two workers, Flower and the inbox, with a link that logs you in:")
    say(f"  {go_there}holdover up")
    say("Then, in another terminal:")
    say(f'  {go_there}holdover submit clerk "Order 2 lamps" --wait')
    if os.environ.get(CONFIG_VARIABLE):
        say(
            Styled(f"First unset {CONFIG_VARIABLE}, which outranks this config.", "yellow"),
            err=True,
        )


def _write(folder: Path) -> None:
    if taken := [name for name in FILES if os.path.lexists(folder / name)]:
        raise Conflict(
            f"{folder.absolute()} already has {', '.join(taken)}, so nothing was written. "
            "Name a new folder: holdover init FOLDER"
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            with (folder / name).open("xb") as file:
                file.write((TEMPLATE / name).read_bytes())
    except OSError as error:
        raise ConfigError(
            f"Cannot write {error.filename}: {error.strerror}. Name a folder that you can write to."
        ) from None
