"""`module:name` and `./file.py:name`, imported from the config's folder."""

import functools
import importlib
import os
import sys
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import Any

from holdover.config.file_modules import import_file
from holdover.config.langgraph.dependencies import import_roots, missing_dependencies
from holdover.config.langgraph.factories import marked
from holdover.config.schema import Config
from holdover.errors import ConfigError

# The module's name for each file that has been imported, by the path that the config gives.
_module_names: dict[str, str] = {}


def import_named(config: Config, reference: str) -> Any:
    """The object that `reference` names, or the module itself if nothing follows the colon."""
    source, colon, name = reference.partition(":")
    if not colon:
        raise ConfigError(
            f'{config.path} names {reference!r}. Write it as "module:name" or "./file.py:name".'
        )
    roots = enter_project(config)
    try:
        found = functools.reduce(getattr, filter(None, name.split(".")), _module(source, roots))
    except (Exception, SystemExit) as error:
        raise ConfigError(
            f"Cannot import {reference!r} from {config.folder}: {type(error).__name__}: {error}. "
            f"{_advice(config, reference, error)}"
        ) from error
    graphs = config.langgraph.graphs.values() if config.langgraph else ()
    return marked(found) if any(graph.path == reference for graph in graphs) else found


def module_name(reference: str) -> str:
    """Where `sys.modules` has the module of a reference that has been imported."""
    source = reference.partition(":")[0]
    return _module_names.get(source, source)


def enter_project(config: Config) -> list[Path]:
    """Set the import paths and the variables that the project's code expects. Gives the paths.

    Loading a config does neither, so that a program that only submits jobs keeps its own.
    """
    roots = [Path(os.path.normpath(config.folder))]
    if str(roots[0]) not in sys.path:
        sys.path.insert(0, str(roots[0]))
    if project := config.langgraph:
        # These come last, as in an editable install, so that `src/openai.py` hides no library.
        roots += import_roots(project)
        sys.path += [path for path in dict.fromkeys(map(str, roots)) if path not in sys.path]
        for name, value in project.variables.items():
            os.environ.setdefault(name, value)
    return roots


def _module(source: str, roots: list[Path]) -> ModuleType:
    if not source.endswith(".py"):
        if not all(part.isidentifier() for part in source.split(".")):
            raise ValueError(f"{source!r} is neither a module's name nor a .py file")
        return importlib.import_module(source)
    module = import_file(Path(os.path.normpath(roots[0] / source)), roots)
    _module_names[source] = module.__name__
    return module


def _advice(config: Config, reference: str, error: BaseException) -> str:
    project = config.langgraph
    if project is None or reference not in project.references:
        return f"Fix that code, or its name in {config.path.name}."
    if not isinstance(error, ImportError):
        return f"Fix that code, or its name in {project.path.name}."
    if "langchain_mcp_adapters" in f"{error} {_modules_behind(error)}":
        return (
            "langchain-mcp-adapters does not work with MCP 2, which Holdover needs. "
            "Holdover's docs/how-to/moving-from-mcp-adapters.md shows what to write instead."
        )
    return missing_dependencies(project) or (
        "Holdover installs nothing, so install the project's requirements beside it, "
        "or fix that code."
    )


def _modules_behind(error: BaseException) -> list[str]:
    return [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
