"""What `langgraph.json` says, as the tables of `holdover.toml`."""

from pathlib import Path
from typing import Any

from holdover.config.langgraph.project import LanggraphProject
from holdover.errors import ConfigError, suggest

# The Agent Server limits neither, and a project's long runs and old threads must keep working.
_AGENT_DEFAULTS = {"max_model_calls": 10_000, "question_ttl_seconds": 365 * 86400}


def with_project(tables: dict[str, Any], project: LanggraphProject, file: Path) -> dict[str, Any]:
    """Adds the project's graphs and store index to `tables`, which are not validated yet."""
    own = tables.get("agents", {})
    if not (isinstance(own, dict) and all(isinstance(each, dict) for each in own.values())):
        return tables
    for name, table in own.items():
        sources = [key for key in ("factory", "model") if key in table]
        if name in project.graphs and sources:
            raise ConfigError(
                f"{file}, agents.{name}: {project.path.name} says what this agent runs. "
                f"Remove `{sources[0]}`, or give the agent another name."
            )
        if name not in project.graphs and not sources:
            raise ConfigError(
                f"{file}, agents.{name}: {project.path.name} has no such graph. "
                f"{suggest(name, project.graphs)}"
            )
    graphs = {
        name: _AGENT_DEFAULTS
        | {"factory": graph.path, "description": graph.description}
        | own.get(name, {})
        for name, graph in project.graphs.items()
    }
    merged = tables | {"agents": own | graphs}
    if not tables.keys() & {"store", "store_index"}:
        # With no index, the Agent Server ignores a search's query.
        merged["store_index"] = False
        if index := project.store.index:
            merged["store_index"] = index.model_dump() | {"fields": index.fields or ["$"]}
    return merged
