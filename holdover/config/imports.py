"""`module:name` and `./file.py:name`, imported from the config's folder."""

import functools
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

from holdover.config.file_modules import import_file
from holdover.config.langgraph import process
from holdover.config.schema import Config
from holdover.errors import ConfigError


def import_named(config: Config, reference: str) -> Any:
    if ":" not in reference:
        raise ConfigError(
            f'{config.path} names {reference!r}. Write it as "module:name" or "./file.py:name".'
        )
    roots = enter_project(config)
    source, _, name = reference.partition(":")
    try:
        if not source.endswith(".py"):
            return pkgutil.resolve_name(reference)
        module = import_file(Path(os.path.normpath(config.folder / source)), roots)
        return functools.reduce(getattr, filter(None, name.split(".")), module)
    except (Exception, SystemExit) as error:
        raise ConfigError(
            f"Cannot import {reference!r} from {config.folder}: {type(error).__name__}: {error}. "
            f"Mend that code, or its name in {config.path.name}."
        ) from error


def enter_project(config: Config) -> list[Path]:
    """Set the import paths and the variables that the project's code expects. Gives the paths.

    Loading a config does neither, so that a program that only submits jobs keeps its own.
    """
    roots = [Path(os.path.normpath(config.folder))]
    if project := config.langgraph:
        roots = list(dict.fromkeys([*process.import_roots(project), *roots]))
        for name, value in process.variables(project).items():
            os.environ.setdefault(name, value)
    sys.path[:0] = [str(root) for root in roots if str(root) not in sys.path]
    return roots
