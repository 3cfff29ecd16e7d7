"""`env` in `langgraph.json`: the name of a file, or the variables themselves."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from dotenv import dotenv_values
from pydantic import PlainValidator

from holdover.config.files import reading
from holdover.config.tables import invalid
from holdover.errors import ConfigError


def _file_or_variables(given: Any) -> str | dict[str, str]:
    if isinstance(given, str):
        return given or {}
    if not isinstance(given, dict):
        raise invalid('write a file\'s name, such as ".env", or an object of variables')
    texts = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in given.items()
        if value is not None
    }
    if fault := _fault_in(texts):
        raise invalid(fault)
    return texts


Env = Annotated[str | dict[str, str], PlainValidator(_file_or_variables)]


def read_variables(file: Path) -> dict[str, str]:
    """A missing file is no error: it is kept out of git, and a deployment sets real variables."""
    with reading(file, "the env file"):
        try:
            data = file.read_bytes()
        except FileNotFoundError:
            return {}
        text = data.decode(json.detect_encoding(data))
    found = dotenv_values(stream=io.StringIO(text, newline=None))
    variables = {name: value for name, value in found.items() if value is not None}
    if fault := _fault_in(variables):
        raise ConfigError(f"{file}: {fault}.")
    return variables


def _fault_in(variables: Mapping[str, str]) -> str | None:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            return f"{name!r} is not a name and a value that an environment can hold"
    return None
