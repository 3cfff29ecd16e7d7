"""The command that writes a new project."""

import contextlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import typer

from holdover.cli.project_config import project_config
from holdover.config import CONFIG_VARIABLE, FILE_NAME, parse_config
from holdover.config.langgraph.project import LANGGRAPH_FILE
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
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The project's folder.")
    ] = Path(),
    as_json: JsonOption = False,
) -> None:
    """Create a small working project, or a config for the langgraph.json in the folder."""
    is_project = (folder / LANGGRAPH_FILE).exists()
    purposes = {FILE_NAME: "policies for the graphs' tools"} if is_project else FILES
    _require_room(folder, purposes, is_project)
    if is_project:
        _write(folder, {FILE_NAME: _config_for_project(folder).encode()})
    else:
        _write(folder, {name: (TEMPLATE / name).read_bytes() for name in FILES})
    if as_json:
        print_json({"folder": str(folder.absolute()), "files": list(purposes)})
        return
    say(f"Wrote a {'config' if is_project else 'project'} in {folder.absolute()}")
    for name, purpose in purposes.items():
        say(f"  {name:<15}", Styled(purpose, dim=True))
    go_there = "" if folder.resolve() == Path.cwd() else f"cd {quoted(str(folder))} && "
    say()
    say("Start two workers, Flower and the inbox, with a link that logs you in:")
    say(f"  {go_there}holdover up")
    if not is_project:
        say("Then, in another terminal:")
        say(f'  {go_there}holdover submit clerk "Order 2 lamps" --wait')
    if os.environ.get(CONFIG_VARIABLE):
        say(
            Styled(f"First unset {CONFIG_VARIABLE}, which overrides this config.", "yellow"),
            err=True,
        )


def _config_for_project(folder: Path) -> str:
    # Without the store's index, the graphs build even if the embedding model has no key yet.
    tables = {"langgraph_file": LANGGRAPH_FILE, "store_index": False}
    config = parse_config(tables, folder.absolute() / FILE_NAME)

    from holdover.workers.checkup import local_tools

    with contextlib.redirect_stdout(sys.stderr):  # The user's modules may print as they load.
        tools, not_built = local_tools(config)
    for each in not_built:
        words = f"The tools of {each.subject!r} are not listed. {each.message}"
        say(Styled(words, "yellow"), err=True)
    return project_config(tools)


def _require_room(folder: Path, names: Iterable[str], is_project: bool) -> None:
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        advice = (
            f'It needs the line langgraph_file = "{LANGGRAPH_FILE}" at its top. '
            "`holdover check` then lists the tools."
            if is_project
            else "Name a new folder: holdover init FOLDER"
        )
        raise Conflict(
            f"{folder.absolute()} already has {', '.join(taken)}, so nothing was written. {advice}"
        )


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with (folder / name).open("xb") as file:
                file.write(content)
    except OSError as error:
        raise ConfigError(
            f"Cannot write {error.filename}: {error.strerror}. Name a folder that you can write to."
        ) from None
