"""Finds and reads the config file."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from holdover.config.environment import Environment, dotted
from holdover.config.files import reading
from holdover.config.langgraph.project import LANGGRAPH_FILE, LanggraphProject, read_project
from holdover.config.langgraph.tables import with_project
from holdover.config.schema import Config
from holdover.config.servers_file import with_servers_file
from holdover.config.tables import refusal
from holdover.errors import ConfigError

FILE_NAME = "holdover.toml"
CONFIG_VARIABLE = "HOLDOVER_CONFIG"


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Read `path`, or else the default file."""
    file = Path(path).absolute() if path else default_file()
    if file.suffix != ".json":
        return parse_config(_read(file), file)
    # Naming langgraph.json must not switch off the approvals in the holdover.toml beside it.
    if (beside := file.with_name(FILE_NAME)).exists():
        config = parse_config(_read(beside), beside)
        if config.langgraph and config.langgraph.path.resolve() == file.resolve():
            return config
    return parse_config({"langgraph_file": file.name}, file)


def default_file() -> Path:
    """The file that HOLDOVER_CONFIG names, or else ./holdover.toml, or else ./langgraph.json."""
    is_enough = os.path.exists(LANGGRAPH_FILE) and not os.path.lexists(FILE_NAME)
    usual = LANGGRAPH_FILE if is_enough else FILE_NAME
    return Path(os.environ.get(CONFIG_VARIABLE) or usual).absolute()


def _read(file: Path) -> dict[str, Any]:
    with reading(file, "the config"):
        try:
            return tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            raise ConfigError(
                f"There is no config at {file}. Make one with `holdover init`, "
                f"or name yours with --config or {CONFIG_VARIABLE}."
            ) from None


def parse_config(tables: Mapping[str, Any], file: Path) -> Config:
    """The config that `tables` describe, as if they had been read from `file`."""
    environment = Environment()
    project = _project(tables, file, environment)
    expanded = environment.expand(with_servers_file(tables, file, environment))
    try:
        config = _validate(
            with_project(expanded, project, file) if project else expanded, environment
        )
    except ValidationError as error:
        raise refusal(file, error) from None
    for path in environment.filled_in:
        if path[0] == "schedules" and path[2] in ("prompt", "input", "context"):
            raise ConfigError(
                f"{file}, {dotted(path)}: this is stored in the ledger, so it may not read the "
                "environment. Put the variable in the agent's `context`."
            )
    config._path, config._environment, config._langgraph = file, environment, project
    return config


def _project(
    tables: Mapping[str, Any], file: Path, environment: Environment
) -> LanggraphProject | None:
    if not ((name := tables.get("langgraph_file")) and isinstance(name, str)):
        return None
    name = environment.expand(name, ("langgraph_file",))
    environment.require("langgraph_file")
    project = read_project(Path(os.path.normpath(file.parent / name)), file.parent)
    environment.fallback = lambda: _readable_variables(project)
    return project


def _readable_variables(project: LanggraphProject) -> Mapping[str, str]:
    """An unreadable env file is reported later, and only by a process that imports the code."""
    try:
        return project.variables
    except ConfigError:
        return {}


def _validate(tables: dict[str, Any], environment: Environment) -> Config:
    """A number or a choice whose variable is unset is left out, until a process requires it."""
    try:
        return Config.model_validate(tables)
    except ValidationError as error:
        for *parents, key in (each["loc"] for each in error.errors() if each["loc"]):
            if environment.is_unset((*parents, key)):
                table: Any = tables
                for name in parents:
                    table = table[name]
                table.pop(key, None)
    return Config.model_validate(tables)
