"""Finds and reads the config file."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from holdover.config.environment import Environment, dotted
from holdover.config.schema import Config
from holdover.config.servers_file import with_servers_file
from holdover.errors import ConfigError

FILE_NAME = "holdover.toml"
CONFIG_VARIABLE = "HOLDOVER_CONFIG"


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Read `path`, or else the file that HOLDOVER_CONFIG names, or else ./holdover.toml."""
    file = Path(path or os.environ.get(CONFIG_VARIABLE) or FILE_NAME).absolute()
    try:
        tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise ConfigError(
            f"There is no config at {file}. Make one with `holdover init`, "
            f"or name yours with --config or {CONFIG_VARIABLE}."
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot read the config {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file} is not valid TOML: {error}. Mend that line.") from None
    return parse_config(tables, file)


def parse_config(tables: Mapping[str, Any], file: Path) -> Config:
    """The config that `tables` describe, as if they had been read from `file`."""
    environment = Environment()
    tables = with_servers_file(tables, file, environment)
    try:
        config = _validate(environment.expand(tables), environment)
    except ValidationError as error:
        first = error.errors()[0]
        where = f", {dotted(first['loc'])}" if first["loc"] else ""
        raise ConfigError(f"{file}{where}: {first['msg']}") from None
    for path in environment.filled_in:
        if path[0] == "schedules" and path[2] in ("prompt", "input", "context"):
            raise ConfigError(
                f"{file}, {dotted(path)}: this is stored in the ledger, so it may not read the "
                "environment. Put the variable in the agent's `context`."
            )
    config._path, config._environment = file, environment
    return config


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
